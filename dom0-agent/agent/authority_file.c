#include "agent/authority_file.h"

#include <errno.h>

#include "agent/store.h"

cJSON *authority_file_read(const struct zone *zone, const char *name, int version,
			   const struct field *fields, struct error *error)
{
	cJSON *stored = store_read(zone, name, version, error);

	if (stored && schema_check(stored, fields, error)) {
		error_wrap(error, "%s", name);
		cJSON_Delete(stored);
		stored = NULL;
	}
	if (!stored && error->code != ENOENT)
		error_wrap(error, HOST_STATE_FOLDER "/zones/%s", zone->id);
	return stored;
}
