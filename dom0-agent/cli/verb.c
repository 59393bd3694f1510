#include "cli/verb.h"

#include <stdio.h>
#include <string.h>

#include "lib/array.h"
#include "lib/memory.h"
#include "lib/scope.h"
#include "lib/suggest.h"

const struct verb *const verb_tables[] = {run_verbs,	lifecycle_verbs, list_verbs,  logs_verbs,
					  copy_verbs,	monitor_verbs,	 image_verbs, login_verbs,
					  volume_verbs, network_verbs,	 host_verbs,  NULL};

/* Docker's other names for the same things. */
static const struct {
	const char *alias, *name;
} aliases[] = {
	{"images", "image ls"},	      {"image list", "image ls"}, {"rmi", "image rm"},
	{"image remove", "image rm"}, {"load", "image load"},	  {"pull", "image pull"},
	{"volume list", "volume ls"}, {"info", "host info"},	  {"--version", "version"},
};

static const struct {
	const char *name, *reason;
} missing_verbs[] = {
	{"secret", "zones cannot have secrets yet"},
	{"identity", "zones have no identities yet"},
	{"audit", "there is no audit log yet; 'alcove events' shows what happens to zones"},
	{"host check",
	 "there is no check of the host yet; see 'alcove host info' and 'alcove host log'"},
};

static bool is_in_group(const struct verb *verb, const char *group)
{
	return !strncmp(verb->name, group, strlen(group)) && verb->name[strlen(group)] == ' ';
}

bool verb_is_group(const char *word)
{
	for (const struct verb *const *table = verb_tables; *table; table++)
		if (is_in_group(*table, word))
			return true;
	return false;
}

static const struct verb *find_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(aliases); i++)
		if (!strcmp(aliases[i].alias, name))
			name = aliases[i].name;
	for (const struct verb *const *table = verb_tables; *table; table++)
		for (const struct verb *verb = *table; verb->name; verb++)
			if (!strcmp(verb->name, name))
				return verb;
	return NULL;
}

static int refuse(const char *name, struct error *error)
{
	struct suggestion suggestion = {.typed = name};

	for (size_t i = 0; i < ARRAY_LENGTH(missing_verbs); i++)
		if (!strcmp(missing_verbs[i].name, name))
			return error_set(error, ENOTSUP, "'alcove %s' is not supported: %s", name,
					 missing_verbs[i].reason);
	for (const struct verb *const *table = verb_tables; *table; table++)
		for (const struct verb *verb = *table; verb->name; verb++)
			suggestion_offer(&suggestion, verb->name);
	suggestion_offer(&suggestion, "image");
	suggestion_offer(&suggestion, "volume");
	suggestion_offer(&suggestion, "host");
	if (suggestion.best)
		return error_set(error, EINVAL, "unknown verb '%s'; did you mean '%s'?", name,
				 suggestion.best);
	return error_set(error, EINVAL, "unknown verb '%s'; 'alcove --help' lists them", name);
}

const struct verb *verb_find(char ***words, struct error *error)
{
	const char *first = *(*words)++;
	scoped_memory char *name = verb_is_group(first) && **words
					   ? memory_printf("%s %s", first, *(*words)++)
					   : memory_printf("%s", first);
	const struct verb *verb = find_by_name(name);

	if (!verb)
		refuse(name, error);
	return verb;
}

void verb_complain(const struct error *error)
{
	(void)fflush(stdout);
	(void)fprintf(stderr, "alcove: %s\n", error->message);
}

void verb_print_json(const cJSON *value)
{
	scoped_memory char *text = cJSON_Print(value);

	puts(text);
}
