/* alcove-image owns the image store. The agent runs it; docs/images.md gives its command line. */
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/scope.h"
#include "base/units.h"
#include "image/flatten/flatten.h"
#include "image/scan.h"
#include "image/verbs.h"
#include "image/worker.h"

#define EXIT_NO_SUCH_IMAGE 3

struct verb {
	const char *name;
	const char *usage;
	const char *options; /* by their letters in all_options */
	bool has_operand;
	cJSON *(*run)(const struct arguments *arguments, struct error *error);
};

static const struct option all_options[] = {
	{"tag", required_argument, NULL, 't'},
	{"fd", required_argument, NULL, 'f'},
	{"settings", required_argument, NULL, 's'},
	{"keep", required_argument, NULL, 'k'},
	{0},
};

static const struct verb verbs[] = {
	{"load", "[-t NAME] --fd N", "tf", false, verb_load},
	{"pull", "NAME [--settings FILE] [--fd N]", "sf", true, verb_pull},
	{"login", "REGISTRY [--settings FILE] [--fd N]", "sf", true, verb_login},
	{"ls", "", "", false, verb_list},
	{"resolve", "NAME_OR_DIGEST", "", true, verb_resolve},
	{"rm", "NAME_OR_DIGEST [--keep DIGEST]...", "k", true, verb_remove},
	{"prune", "[--keep DIGEST]...", "k", false, verb_prune},
	{0},
};

static int parse_fd(const char *text, int *fd, struct error *error)
{
	int64_t value;

	if (units_parse_integer(text, &value, error) || value < 0 || value > INT_MAX)
		return error_set(error, EINVAL, "'%.20s' is not a descriptor", text);
	*fd = (int)value;
	return 0;
}

static int take_option(int letter, struct arguments *arguments, struct error *error)
{
	switch (letter) {
	case 't':
		arguments->name = optarg;
		return 0;
	case 's':
		arguments->settings_path = optarg;
		return 0;
	case 'k':
		json_set_bool(arguments->kept, optarg, true);
		return 0;
	default:
		return parse_fd(optarg, &arguments->fd, error);
	}
}

/* words[0] is the verb. */
static int parse_arguments(const struct verb *verb, int count, char **words,
			   struct arguments *arguments, struct error *error)
{
	int letter;

	opterr = 0;
	while ((letter = getopt_long(count, words, "t:", all_options, NULL)) > 0 &&
	       strchr(verb->options, letter))
		if (take_option(letter, arguments, error))
			return -1;
	if (letter > 0 || count - optind != verb->has_operand ||
	    (verb->run == verb_load && arguments->fd < 0))
		return error_set(error, EINVAL, "usage: --store DIR %s %s", verb->name,
				 verb->usage);
	arguments->operand = words[optind];
	return 0;
}

static const struct verb *find_verb(int argc, char **argv, struct error *error)
{
	if (argc > 3 && !strcmp(argv[1], "--store"))
		for (const struct verb *verb = verbs; verb->name; verb++)
			if (!strcmp(verb->name, argv[3]))
				return verb;
	error_set(error, EINVAL, "usage: --store DIR load|pull|ls|resolve|rm|prune|login ...");
	return NULL;
}

static cJSON *run(int argc, char **argv, struct error *error)
{
	const struct verb *verb = find_verb(argc, argv, error);
	scoped_json cJSON *kept = cJSON_CreateObject();
	struct arguments arguments = {.fd = -1, .kept = kept};

	if (!verb || parse_arguments(verb, argc - 3, argv + 3, &arguments, error) ||
	    store_open(&arguments.store, argv[2], error))
		return NULL;

	cJSON *output = verb->run(&arguments, error);

	store_close(&arguments.store);
	return output;
}

/* Messages quote images and registries, whose bytes must not steer a terminal. */
static int complain(const struct error *error)
{
	(void)fputs("alcove-image: ", stderr);
	for (const char *at = error->message; *at; at++)
		(void)fprintf(stderr, *at >= ' ' && *at <= '~' ? "%c" : "\\x%02x",
			      (unsigned char)*at);
	(void)fputc('\n', stderr);
	return error->code == ESRCH ? EXIT_NO_SUCH_IMAGE : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	struct error error;

	if (argc == 3 && !strcmp(argv[1], WORKER_OPTION))
		return worker_main(strcmp(argv[2], SCAN_JOB) ? flatten_job : scan_job);
	json_abort_without_memory();
	(void)signal(SIGPIPE, SIG_IGN);

	scoped_json cJSON *output = run(argc, argv, &error);

	if (!output)
		return complain(&error);

	scoped_memory char *text = cJSON_PrintUnformatted(output);

	return puts(text) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
