#include "cli/verb.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/suggest.h"

const struct verb *const verb_tables[] = {run_verbs,
					  lifecycle_verbs,
					  list_verbs,
					  inspect_verbs,
					  logs_verbs,
					  survey_verbs,
					  copy_verbs,
					  review_verbs,
					  fork_verbs,
					  monitor_verbs,
					  image_verbs,
					  export_verbs,
					  login_verbs,
					  volume_verbs,
					  space_verbs,
					  network_verbs,
					  private_network_verbs,
					  secret_verbs,
					  identity_verbs,
					  audit_verbs,
					  report_verbs,
					  host_verbs,
					  mcp_verbs,
					  relay_verbs,
					  NULL};

/* Docker's other names for the same things. */
static const struct {
	const char *alias, *name;
} aliases[] = {
	{"images", "image ls"},
	{"image list", "image ls"},
	{"rmi", "image rm"},
	{"image remove", "image rm"},
	{"load", "image load"},
	{"pull", "image pull"},
	{"volume list", "volume ls"},
	{"secret list", "secret ls"},
	{"info", "host info"},
	{"--version", "version"},
	{"save", "image save"},
	{"tag", "image tag"},
	{"snapshot list", "snapshot ls"},
	{"network list", "network ls"},
	{"network remove", "network rm"},
	{"push", "image push"},
	{"history", "image history"},
	{"volume remove", "volume rm"},
	{"container ls", "ps"},
	{"container list", "ps"},
	{"container remove", "rm"},
	{"system info", "host info"},
	{"system events", "events"},
	{"-v", "version"},
};

/* Docker also has each of these after the word "container". */
static const char *const container_verbs[] = {
	"attach", "commit", "cp",   "create", "diff",	 "exec",    "export", "kill",
	"logs",	  "pause",  "port", "ps",     "rename",	 "restart", "rm",     "run",
	"start",  "stats",  "stop", "top",    "unpause", "update",  "wait"};

#define NO_BUILDER                                                                                 \
	"Alcove builds no images; pipe 'docker save' or 'podman save' into 'alcove load', or use 'alcove commit'"
#define NO_IMPORT                                                                                  \
	"an image needs a config; build one FROM scratch that ADDs the archive, and use 'alcove load'"

static const struct {
	const char *name, *reason;
} refused[] = {
	{"build", NO_BUILDER},
	{"image build", NO_BUILDER},
	{"builder", NO_BUILDER},
	{"buildx", NO_BUILDER},
	{"import", NO_IMPORT},
	{"image import", NO_IMPORT},
	{"rename",
	 "a zone's name is its identity in tokens and in the audit log; 'alcove fork --name' makes a copy under another"},
	{"checkpoint", "use 'alcove snapshot create', or 'alcove suspend'"},
	{"search", "ask the registry itself; 'alcove image ls' lists what is here"},
	{"volume update",
	 "it is for a cluster's volumes; make another with 'alcove volume create'"},
};

static const char *const groups[] = {"container", "image",    "volume", "system", "snapshot",
				     "secret",	  "identity", "policy", "host"};

bool verb_is_group(const char *word)
{
	for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
		if (!strcmp(groups[i], word))
			return true;
	return false;
}

static const char *own_name(const char *name)
{
	static const char group[] = "container ";

	for (size_t i = 0; i < ARRAY_LENGTH(aliases); i++)
		if (!strcmp(aliases[i].alias, name))
			return aliases[i].name;
	for (size_t i = 0; i < ARRAY_LENGTH(container_verbs); i++)
		if (!strncmp(name, group, strlen(group)) &&
		    !strcmp(container_verbs[i], name + strlen(group)))
			return container_verbs[i];
	return name;
}

static const struct verb *find_by_name(const char *name)
{
	name = own_name(name);
	for (const struct verb *const *table = verb_tables; *table; table++)
		for (const struct verb *verb = *table; verb->name; verb++)
			if (!strcmp(verb->name, name))
				return verb;
	return NULL;
}

static int refuse(const char *name, struct error *error)
{
	struct suggestion suggestion = {.typed = name};

	for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
		if (!strcmp(refused[i].name, own_name(name)))
			return error_set(error, ENOTSUP, "'%s' is not supported: %s", name,
					 refused[i].reason);
	for (const struct verb *const *table = verb_tables; *table; table++)
		for (const struct verb *verb = *table; verb->name; verb++)
			suggestion_offer(&suggestion, verb->name);
	for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
		suggestion_offer(&suggestion, groups[i]);
	if (suggestion.best)
		return error_set(error, EINVAL, "unknown verb '%s'; did you mean '%s'?", name,
				 suggestion.best);
	return error_set(error, EINVAL, "unknown verb '%s'; 'alcove --help' lists them", name);
}

/* "audit" and "network" are verbs by themselves, and also the first words of others. */
const struct verb *verb_find(char ***words, struct error *error)
{
	const char *first = *(*words)++;
	scoped_memory char *pair = **words ? memory_printf("%s %s", first, **words) : NULL;
	bool is_pair = pair && (verb_is_group(first) || find_by_name(pair));
	const struct verb *verb = find_by_name(is_pair ? pair : first);

	*words += is_pair;
	if (!verb)
		refuse(is_pair ? pair : first, error);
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
