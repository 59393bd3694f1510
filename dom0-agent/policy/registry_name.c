#include "policy/registry_name.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/pattern.h"

#define LABEL "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
#define NAME_PATTERN "^(" LABEL "(\\." LABEL ")*|\\[[0-9a-f:]+\\])(:[0-9]{1,5})?$"

int registry_name_parse(const char *text, char name[REGISTRY_NAME_BYTES], struct error *error)
{
	const char *scheme_end = strstr(text, "://");
	const char *host = scheme_end ? scheme_end + strlen("://") : text;
	size_t length = strcspn(host, "/");

	*name = '\0';
	if (length < REGISTRY_NAME_BYTES) {
		for (size_t i = 0; i < length; i++)
			name[i] = (char)tolower((unsigned char)host[i]);
		name[length] = '\0';
	}
	if (!pattern_matches(NAME_PATTERN, name))
		return error_set(error, EINVAL, "'%.80s' is not a registry's HOST[:PORT]", text);
	if (!strcmp(name, "index.docker.io") || !strcmp(name, REGISTRY_DEFAULT_HOST))
		memcpy(name, REGISTRY_DEFAULT, sizeof(REGISTRY_DEFAULT));
	return 0;
}
