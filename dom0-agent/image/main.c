/* alcove-image owns the image store. The agent runs it; docs/images.md gives its command line. */
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/scope.h"
#include "base/units.h"
#include "image/export/capture.h"
#include "image/export/squash.h"
#include "image/flatten/flatten.h"
#include "image/scan.h"
#include "image/verbs.h"
#include "image/worker.h"

#define EXIT_NO_SUCH_IMAGE 3

struct verb {
	const char *name;
	const char *usage;
	const char *options;  /* by their letters in all_options */
	const char *required; /* likewise, of the descriptors */
	int min_operands, max_operands;
	cJSON *(*run)(const struct arguments *arguments, struct error *error);
};

static const struct option all_options[] = {
	{"tag", required_argument, NULL, 't'},
	{"fd", required_argument, NULL, 'f'},
	{"details", required_argument, NULL, 'd'},
	{"settings", required_argument, NULL, 's'},
	{"keep", required_argument, NULL, 'k'},
	{"force", no_argument, NULL, 'F'},
	{0},
};

static const struct verb verbs[] = {
	{"load", "[-t NAME] --fd N", "tf", "f", 0, 0, verb_load},
	{"pull", "NAME [--settings FILE] [--fd N]", "sf", "", 1, 1, verb_pull},
	{"push", "NAME [--settings FILE] [--fd N]", "sf", "", 1, 1, verb_push},
	{"login", "REGISTRY [--settings FILE] [--fd N]", "sf", "", 1, 1, verb_login},
	{"commit", "BASE [-t NAME] --fd N --details N", "tfd", "fd", 1, 1, verb_commit},
	{"save", "NAME_OR_DIGEST... --fd N", "f", "f", 1, INT_MAX, verb_save},
	{"tag", "NAME_OR_DIGEST NAME", "", "", 2, 2, verb_tag},
	{"ls", "", "", "", 0, 0, verb_list},
	{"inspect", "NAME_OR_DIGEST", "", "", 1, 1, verb_inspect},
	{"resolve", "NAME_OR_DIGEST", "", "", 1, 1, verb_resolve},
	{"rm", "NAME_OR_DIGEST [--force] [--keep DIGEST]...", "kF", "", 1, 1, verb_remove},
	{"prune", "[--keep DIGEST]...", "k", "", 0, 0, verb_prune},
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
	case 'F':
		arguments->is_forced = true;
		return 0;
	case 'd':
		return parse_fd(optarg, &arguments->details_fd, error);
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
	if (letter > 0 || count - optind < verb->min_operands ||
	    count - optind > verb->max_operands ||
	    (strchr(verb->required, 'f') && arguments->fd < 0) ||
	    (strchr(verb->required, 'd') && arguments->details_fd < 0))
		return error_set(error, EINVAL, "usage: --store DIR %s %s", verb->name,
				 verb->usage);
	arguments->operands = words + optind;
	return 0;
}

static const struct verb *find_verb(int argc, char **argv, struct error *error)
{
	if (argc > 3 && !strcmp(argv[1], "--store"))
		for (const struct verb *verb = verbs; verb->name; verb++)
			if (!strcmp(verb->name, argv[3]))
				return verb;
	error_set(
		error, EINVAL,
		"usage: --store DIR load|pull|push|commit|save|tag|ls|inspect|resolve|rm|prune|login ...");
	return NULL;
}

static cJSON *run(int argc, char **argv, struct error *error)
{
	const struct verb *verb = find_verb(argc, argv, error);
	scoped_json cJSON *kept = cJSON_CreateObject();
	struct arguments arguments = {.fd = -1, .details_fd = -1, .kept = kept};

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

static int run_job(const char *name)
{
	static const struct {
		const char *name;
		int (*run)(struct error *error);
	} jobs[] = {
		{SCAN_JOB, scan_job},
		{FLATTEN_JOB, flatten_job},
		{SQUASH_JOB, squash_job},
		{RECEIVE_JOB, receive_job},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(jobs); i++)
		if (!strcmp(jobs[i].name, name))
			return worker_main(jobs[i].run);
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	struct error error;

	if (argc == 3 && !strcmp(argv[1], WORKER_OPTION))
		return run_job(argv[2]);
	json_abort_without_memory();
	(void)signal(SIGPIPE, SIG_IGN);

	scoped_json cJSON *output = run(argc, argv, &error);

	if (!output)
		return complain(&error);

	scoped_memory char *text = cJSON_PrintUnformatted(output);

	return puts(text) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
