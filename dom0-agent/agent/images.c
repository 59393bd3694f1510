#include "agent/images.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/image_tool.h"
#include "agent/registry.h"

/* Read from a look-up until its zone is registered, and written over a removal. */
static pthread_rwlock_t store_lock = PTHREAD_RWLOCK_INITIALIZER;

/* Guards what follows. No other lock is taken under it. */
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static cJSON *answers;		  /* by name; they keep alcove-image off the start path */
static struct stat answers_index; /* the store's index as it was when they were given */
static cJSON *lookups, *pulls;	  /* the names that some thread is resolving, or pulling */

static bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_ino == other->st_ino && one->st_size == other->st_size &&
	       !memcmp(&one->st_ctim, &other->st_ctim, sizeof(one->st_ctim));
}

/* Returns a copy of the cached answer, or NULL. index is the store's index as it is now. */
static cJSON *recall(const char *name, struct stat *index)
{
	if (stat(HOST_IMAGE_STORE "/index.json", index))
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

	answer = image_tool_run(words, -1, -1, error);
	if (answer)
		remember(name, &index, answer);
	else
		images_release();
	return answer;
}

static cJSON *pull(const char *name, bool is_always, const struct request *request,
		   struct error *error)
{
	/* The turn before this one may have brought it. */
	cJSON *answer = is_always ? NULL : resolve(name, error);

	if (answer || (!is_always && error->code != ESRCH))
		return answer;

	scoped_json cJSON *pulled = image_tool_ask_registry("pull", name, request, error);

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

cJSON *images_acquire(const char *name, const char *pull_policy, const struct request *request,
		      struct error *error)
{
	bool is_always = !strcmp(pull_policy, "always");
	cJSON *answer = NULL;

	/* In a turn of its own, so that no pull holds up a start that can do without it. */
	if (!is_always) {
		begin_turn(&lookups, name);
		answer = resolve(name, error);
		end_turn(&lookups, name);
		if (answer || error->code != ESRCH || !strcmp(pull_policy, "never"))
			return answer;
	}
	begin_turn(&pulls, name);
	answer = pull(name, is_always, request, error);
	end_turn(&pulls, name);
	return answer;
}

void images_release(void)
{
	pthread_rwlock_unlock(&store_lock);
}

static int add_keeps(cJSON *words, struct error *error)
{
	scoped_zone_list struct zone_list list = registry_list();
	scoped_json cJSON *kept = cJSON_CreateObject();

	if (zone_list_require_configs(&list, error))
		return error_wrap(error, "any image may be in use");
	for (size_t i = 0; i < list.count; i++) {
		const char *digest = json_string(list.items[i].zone->image, "digest", "");

		if (json_get(kept, digest))
			continue;
		json_set_bool(kept, digest, true);
		json_append_string(words, "--keep");
		json_append_string(words, digest);
	}
	return 0;
}

cJSON *images_remove(cJSON *words, struct error *error)
{
	pthread_rwlock_wrlock(&store_lock);

	cJSON *result = add_keeps(words, error) ? NULL : image_tool_run(words, -1, -1, error);

	pthread_rwlock_unlock(&store_lock);
	return result;
}
