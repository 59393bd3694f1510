#include "agent/features/images.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/host/host.h"
#include "agent/host/templates.h"
#include "agent/zone/snapshots.h"
#include "agent/zone/zones.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"

#define TOOL_NAME "alcove-image"
#define EXIT_NO_SUCH_IMAGE 3
#define MAX_OUTPUT_BYTES (16 * MIB)

#define STORE_NAME "images"
#define INPUT_FD "3" /* the tool's, after its three standard ones */
#define DETAILS_FD "4"
#define TOOL_FD_COUNT 5

/* Read from a look-up until its zone is registered, and written over a removal. */
static pthread_rwlock_t store_lock = PTHREAD_RWLOCK_INITIALIZER;

/* Guards what follows. No other lock is taken under it. */
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static cJSON *answers;		  /* by name; they keep alcove-image off the start path */
static struct stat answers_index; /* the store's index as it was when they were given */
static cJSON *lookups, *pulls;	  /* the names that some thread is resolving, or pulling */

static char *read_back(int fd, struct error *error)
{
	size_t length;

	lseek(fd, 0, SEEK_SET);

	char *text = file_read_fd(fd, MAX_OUTPUT_BYTES, &length, error);

	if (text && length && text[length - 1] == '\n')
		text[length - 1] = '\0';
	return text;
}

static void report_failure(int status, const char *complaint, struct error *error)
{
	static const char prefix[] = TOOL_NAME ": ";
	bool is_missing = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NO_SUCH_IMAGE;

	if (!strncmp(complaint, prefix, strlen(prefix)))
		complaint += strlen(prefix);
	if (WIFSIGNALED(status))
		error_set(error, EIO, TOOL_NAME " died of signal %d", WTERMSIG(status));
	else
		error_set(error, is_missing ? ESRCH : EIO, "%s", complaint);
}

static int await_tool(const cJSON *words, const int fds[TOOL_FD_COUNT], int client_fd,
		      struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" TOOL_NAME, host.helpers),
			   *store = host_state_path(STORE_NAME);
	scoped_memory char **arguments =
		memory_zeroed(((size_t)cJSON_GetArraySize(words) + 4) * sizeof(char *));
	struct spawn spawn = {path, arguments, environ, fds, .fd_count = TOOL_FD_COUNT};
	size_t count = 0;

	arguments[count++] = TOOL_NAME;
	arguments[count++] = "--store";
	arguments[count++] = store;
	for (const cJSON *word = words->child; word; word = word->next)
		arguments[count++] = word->valuestring;

	int status = spawn_run(&spawn, client_fd, -1, error);

	if (status < 0)
		error->code = EIO;
	return status;
}

static cJSON *run_tool_with(const cJSON *words, int input_fd, int details_fd, int client_fd,
			    struct error *error)
{
	scoped_fd int output = memfd_create("output", MFD_CLOEXEC);
	scoped_fd int complaints = memfd_create("complaints", MFD_CLOEXEC);
	int status =
		output < 0 || complaints < 0
			? error_from_errno(error, "cannot make a memory file")
			: await_tool(words, (int[]){-1, output, complaints, input_fd, details_fd},
				     client_fd, error);

	if (status < 0)
		return NULL;

	scoped_memory char *text = read_back(status ? complaints : output, error);
	cJSON *value = text && !status ? json_parse(text, error) : NULL;

	if (text && status)
		report_failure(status, text, error);
	else if (!value)
		error_wrap(error, "the output of " TOOL_NAME);
	return value;
}

static cJSON *run_tool(const cJSON *words, int input_fd, int client_fd, struct error *error)
{
	return run_tool_with(words, input_fd, -1, client_fd, error);
}

static cJSON *ask_registry(const char *verb, const char *name, const struct caller *caller,
			   struct error *error)
{
	const char *all[] = {verb, name, "--settings", SETTINGS_PATH, "--fd", INPUT_FD};
	scoped_json cJSON *words = cJSON_CreateStringArray(all, caller->has_dialogue ? 6 : 4);

	return run_tool(words, caller->has_dialogue ? caller->socket : -1, caller->socket, error);
}

cJSON *images_load(int fd, const char *name, const struct caller *caller, struct error *error)
{
	const char *all[] = {"load", "--fd", INPUT_FD, "-t", name};
	scoped_json cJSON *words = cJSON_CreateStringArray(all, name ? 5 : 3);

	return run_tool(words, fd, caller->socket, error);
}

/* The details are no arguments, since any user can read those and variables may be secret. */
cJSON *images_commit(const char *base, const char *name, int stream_fd, const cJSON *details,
		     const struct caller *caller, struct error *error)
{
	const char *all[] = {"commit", base, "--fd", INPUT_FD, "--details", DETAILS_FD, "-t", name};
	scoped_json cJSON *words = cJSON_CreateStringArray(all, name ? 8 : 6);
	scoped_memory char *text = cJSON_PrintUnformatted(details);
	scoped_fd int file = spawn_memory_file(text, strlen(text), error);

	return file < 0 ? NULL : run_tool_with(words, stream_fd, file, caller->socket, error);
}

cJSON *images_save(int fd, const cJSON *names, const struct caller *caller, struct error *error)
{
	scoped_json cJSON *words =
		cJSON_CreateStringArray((const char *[]){"save", "--fd", INPUT_FD, "--"}, 4);

	for (const cJSON *name = names->child; name; name = name->next)
		json_append_string(words, name->valuestring);
	return run_tool(words, fd, caller->socket, error);
}

cJSON *images_tag(const char *source, const char *name, struct error *error)
{
	scoped_json cJSON *words =
		cJSON_CreateStringArray((const char *[]){"tag", source, name}, 3);

	return run_tool(words, -1, -1, error);
}

cJSON *images_list(const struct caller *caller, struct error *error)
{
	scoped_json cJSON *words = cJSON_CreateStringArray((const char *[]){"ls"}, 1);

	return run_tool(words, -1, caller->socket, error);
}

cJSON *images_pull(const char *name, const struct caller *caller, struct error *error)
{
	cJSON *pulled = ask_registry("pull", name, caller, error);

	if (!pulled)
		error_wrap(error, "cannot pull '%s'", name);
	return pulled;
}

cJSON *images_push(const char *name, const struct caller *caller, struct error *error)
{
	cJSON *pushed = ask_registry("push", name, caller, error);

	if (!pushed)
		error_wrap(error, "cannot push '%s'", name);
	return pushed;
}

cJSON *images_inspect(const char *name, const struct caller *caller, struct error *error)
{
	scoped_json cJSON *words = cJSON_CreateStringArray((const char *[]){"inspect", name}, 2);

	return run_tool(words, -1, caller->socket, error);
}

cJSON *images_log_in(const char *registry, const struct caller *caller, struct error *error)
{
	cJSON *answer = ask_registry("login", registry, caller, error);

	if (!answer)
		error_wrap(error, "cannot log in to %s", registry);
	return answer;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_ino == other->st_ino && one->st_size == other->st_size &&
	       !memcmp(&one->st_ctim, &other->st_ctim, sizeof(one->st_ctim));
}

/* Returns a copy of the cached answer, or NULL. index is the store's index as it is now. */
static cJSON *recall(const char *name, struct stat *index)
{
	scoped_memory char *path = host_state_path(STORE_NAME "/index.json");

	if (stat(path, index))
		*index = (struct stat){0};
	pthread_mutex_lock(&cache_lock);
	if (!answers || !is_same_file(index, &answers_index)) {
		cJSON_Delete(answers);
		answers = cJSON_CreateObject();
		answers_index = *index;
	}

	cJSON *answer = cJSON_Duplicate(json_get(answers, name), true);

	pthread_mutex_unlock(&cache_lock);
	return answer;
}

static void remember(const char *name, const struct stat *index, const cJSON *answer)
{
	pthread_mutex_lock(&cache_lock);
	if (is_same_file(index, &answers_index))
		json_set(answers, name, cJSON_Duplicate(answer, true));
	pthread_mutex_unlock(&cache_lock);
}

/* Many runs of one image take turns, so that the first one's look-up or pull serves them all. */
static void begin_turn(cJSON **turns, const char *name)
{
	pthread_mutex_lock(&cache_lock);
	if (!*turns)
		*turns = cJSON_CreateObject();
	while (json_get(*turns, name))
		pthread_cond_wait(&turn_ended, &cache_lock);
	json_set_bool(*turns, name, true);
	pthread_mutex_unlock(&cache_lock);
}

static void end_turn(cJSON **turns, const char *name)
{
	pthread_mutex_lock(&cache_lock);
	cJSON_DeleteItemFromObjectCaseSensitive(*turns, name);
	pthread_cond_broadcast(&turn_ended);
	pthread_mutex_unlock(&cache_lock);
}

/* Keeps the store's lock if it succeeds. */
static cJSON *resolve(const char *name, struct error *error)
{
	struct stat index;

	pthread_rwlock_rdlock(&store_lock);

	cJSON *answer = recall(name, &index);

	if (answer)
		return answer;

	scoped_json cJSON *words = cJSON_CreateStringArray((const char *[]){"resolve", name}, 2);

	answer = run_tool(words, -1, -1, error);
	if (answer)
		remember(name, &index, answer);
	else
		images_release();
	return answer;
}

static cJSON *pull(const char *name, bool is_always, const struct caller *caller,
		   struct error *error)
{
	/* The turn before this one may have brought it. */
	cJSON *answer = is_always ? NULL : resolve(name, error);

	if (answer || (!is_always && error->code != ESRCH))
		return answer;

	scoped_json cJSON *pulled = ask_registry("pull", name, caller, error);

	if (pulled)
		return resolve(name, error);
	if (is_always)
		error_wrap(error, "cannot pull '%s'", name);
	else
		error_set(
			error, ESRCH,
			"no such image: '%s'; add it with 'alcove image load', since it cannot be pulled: %s",
			name, error->message);
	return NULL;
}

cJSON *images_acquire(const char *name, enum pull_policy policy, const struct caller *caller,
		      struct error *error)
{
	bool is_always = policy == PULL_ALWAYS;
	cJSON *answer = NULL;

	/* In a turn of its own, so that no pull holds up a start that can do without it. */
	if (!is_always) {
		begin_turn(&lookups, name);
		answer = resolve(name, error);
		end_turn(&lookups, name);
		if (answer || error->code != ESRCH || policy == PULL_NEVER)
			return answer;
	}
	begin_turn(&pulls, name);
	answer = pull(name, is_always, caller, error);
	end_turn(&pulls, name);
	return answer;
}

void images_release(void)
{
	pthread_rwlock_unlock(&store_lock);
}

static int add_keeps(cJSON *words, struct error *error)
{
	scoped_zone_list struct zone_list list = zones_list();
	scoped_json cJSON *kept = cJSON_CreateObject();

	if (zone_list_require_configs(&list, error))
		return error_wrap(error, "any image may be in use");
	for (size_t i = 0; i < list.count; i++)
		json_set_bool(kept, list.items[i].zone->image.digest, true);

	/* After the zones, since one may be saved and then removed meanwhile. */
	scoped_json cJSON *snapshots = snapshots_list();

	for (const cJSON *each = snapshots->child; each; each = each->next) {
		if (json_get(each, "error"))
			return error_set(error, EBUSY, "any image may be in use: %s",
					 json_string(each, "error", ""));
		json_set_bool(kept, json_string(each, "image_digest", ""), true);
	}
	for (const cJSON *each = kept->child; each; each = each->next) {
		json_append_string(words, "--keep");
		json_append_string(words, each->string);
	}
	return 0;
}

void images_hold(void)
{
	pthread_rwlock_rdlock(&store_lock);
}

cJSON *images_remove(const char *name, bool is_forced, struct error *error)
{
	scoped_json cJSON *words = cJSON_CreateStringArray(
		(const char *[]){name ? "rm" : "prune", name}, name ? 2 : 1);

	if (is_forced)
		json_append_string(words, "--force");
	pthread_rwlock_wrlock(&store_lock);

	cJSON *result = add_keeps(words, error) ? NULL : run_tool(words, -1, -1, error);

	pthread_rwlock_unlock(&store_lock);
	templates_drop_removed_images();
	return result;
}
