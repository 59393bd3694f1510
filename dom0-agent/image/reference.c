#include "image/reference.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"

#define OFFICIAL_PREFIX "library/"

#define COMPONENT "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"
#define REPOSITORY_PATTERN "^" COMPONENT "(/" COMPONENT ")*$"
#define TAG_PATTERN "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"

static int cut_digest(char *name, struct reference *reference, struct error *error)
{
	char *at = strchr(name, '@');

	if (!at)
		return 0;
	*at = '\0';
	return digest_parse(at + 1, &reference->digest, error);
}

static int cut_tag(char *name, struct reference *reference, struct error *error)
{
	char *colon = strrchr(name, ':');

	if (!colon || strchr(colon, '/'))
		return 0;
	*colon = '\0';
	if (strlen(colon + 1) > REFERENCE_MAX_TAG || !pattern_matches(TAG_PATTERN, colon + 1))
		return error_set(error, EINVAL,
				 "a tag is 1 to %d letters, digits, '_', '.' and '-'",
				 REFERENCE_MAX_TAG);
	(void)snprintf(reference->tag, sizeof(reference->tag), "%s", colon + 1);
	return 0;
}

static bool starts_with_registry(const char *name)
{
	size_t length = strcspn(name, "/");

	return name[length] &&
	       (strcspn(name, ".:") < length || !strncmp(name, "localhost/", length + 1));
}

static int split_name(char *name, struct reference *reference, struct error *error)
{
	if (strlen(name) > REFERENCE_MAX_NAME)
		return error_set(error, EINVAL, "it is longer than %d bytes", REFERENCE_MAX_NAME);
	if (strstr(name, "://"))
		return error_set(error, EINVAL, "leave out the URL's scheme");
	if (starts_with_registry(name)) {
		if (registry_name_parse(name, reference->registry, error))
			return -1;
		name += strcspn(name, "/") + 1;
	}
	if (!pattern_matches(REPOSITORY_PATTERN, name))
		return error_set(
			error, EINVAL,
			"use lower-case letters and digits, with '/', '.', '_' or '-' between");

	bool is_official = !strcmp(reference->registry, REGISTRY_DEFAULT) && !strchr(name, '/');

	(void)snprintf(reference->repository, sizeof(reference->repository), "%s%s",
		       is_official ? OFFICIAL_PREFIX : "", name);
	return 0;
}

int reference_parse(const char *text, struct reference *reference, struct error *error)
{
	scoped_memory char *name = memory_printf("%s", text);

	*reference = (struct reference){.registry = REGISTRY_DEFAULT, .tag = "latest"};
	if (cut_digest(name, reference, error) || cut_tag(name, reference, error) ||
	    split_name(name, reference, error))
		return error_wrap(error, "'%.80s' is not an image's name", text);
	return 0;
}

int reference_parse_tag(const char *text, struct reference_text *name, struct error *error)
{
	struct reference reference;

	if (reference_parse(text, &reference, error))
		return -1;
	if (*reference.digest.text)
		return error_set(error, EINVAL, "'%.80s' has a digest; give NAME or NAME:TAG",
				 text);
	*name = reference_format(&reference);
	return 0;
}

struct reference_text reference_format(const struct reference *reference)
{
	const char *repository = reference->repository;
	bool is_short =
		!strcmp(reference->registry, REGISTRY_DEFAULT) && !starts_with_registry(repository);
	bool has_digest = *reference->digest.text;
	struct reference_text result;

	if (is_short && !strncmp(repository, OFFICIAL_PREFIX, strlen(OFFICIAL_PREFIX)) &&
	    !strchr(repository + strlen(OFFICIAL_PREFIX), '/'))
		repository += strlen(OFFICIAL_PREFIX);
	(void)snprintf(result.text, sizeof(result.text), "%s%s%s%c%s",
		       is_short ? "" : reference->registry, is_short ? "" : "/", repository,
		       has_digest ? '@' : ':',
		       has_digest ? reference->digest.text : reference->tag);
	return result;
}
