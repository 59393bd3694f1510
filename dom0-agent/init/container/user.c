#include "init/container/user.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "base/scope.h"

/* A number that is too large counts as a name, and so is never cut down to root's. */
static bool parse_id(const char *text, uint32_t *id)
{
	if (!*text || text[strspn(text, "0123456789")])
		return false;
	unsigned long long value = strtoull(text, NULL, 10);

	*id = (uint32_t)value;
	return value <= INT32_MAX;
}

static void add_group(struct user *user, gid_t gid)
{
	user->groups = memory_resize(user->groups, (user->group_count + 1) * sizeof(gid));
	user->groups[user->group_count++] = gid;
}

static void add_memberships(struct user *user, const char *name, FILE *group)
{
	for (const struct group *entry; group && (entry = fgetgrent(group));)
		for (char *const *member = entry->gr_mem; *member; member++)
			if (!strcmp(*member, name) && entry->gr_gid != user->gid)
				add_group(user, entry->gr_gid);
}

static int find_group(const char *wanted, FILE *group, gid_t *gid, struct error *error)
{
	if (parse_id(wanted, gid))
		return 0;
	for (const struct group *entry; group && (entry = fgetgrent(group));) {
		*gid = entry->gr_gid;
		if (!strcmp(entry->gr_name, wanted))
			return 0;
	}
	return error_set(error, ENOENT, "there is no group %s in the image's /etc/group", wanted);
}

int user_resolve(struct user *user, const char *wanted, FILE *passwd, FILE *group,
		 struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", wanted);
	char *group_name = copy;
	const char *name = strsep(&group_name, ":");
	const struct passwd *entry = NULL;

	*user = (struct user){0};
	bool is_number = !*name || parse_id(name, &user->uid);

	while (passwd && (entry = fgetpwent(passwd)))
		if (is_number ? entry->pw_uid == user->uid : !strcmp(entry->pw_name, name))
			break;
	if (!entry && !is_number)
		return error_set(error, ENOENT, "there is no user %s in the image's /etc/passwd",
				 name);
	if (entry) {
		user->uid = entry->pw_uid;
		user->gid = entry->pw_gid;
	}
	user->home =
		memory_printf("%s", entry && entry->pw_dir && *entry->pw_dir ? entry->pw_dir : "/");
	bool names_group = group_name && *group_name;

	if (names_group && find_group(group_name, group, &user->gid, error) < 0)
		return -1;
	/* To the kernel, -1 means "stay as you are", which is root. */
	if (user->uid == (uid_t)-1 || user->gid == (gid_t)-1)
		return error_set(error, EINVAL, "the user %s has an id that is not allowed",
				 wanted);
	add_group(user, user->gid);
	if (entry && !names_group)
		add_memberships(user, entry->pw_name, group);
	return 0;
}

static FILE *open_in_root(int root, const char *path)
{
	struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC,
			       .resolve = root == AT_FDCWD ? 0 : RESOLVE_IN_ROOT};

	return fdopen((int)syscall(SYS_openat2, root, path, &how, sizeof(how)), "r");
}

int user_find(struct user *user, const char *wanted, int root, struct error *error)
{
	const char *colon = strchr(wanted, ':');
	/* An engine gives numbers, and in its root each file costs trips to dom0. */
	bool needs_groups = !colon || !parse_id(colon + 1, &(uint32_t){0});
	FILE *passwd = open_in_root(root, "/etc/passwd");
	FILE *group = needs_groups ? open_in_root(root, "/etc/group") : NULL;
	int result = user_resolve(user, wanted, passwd, group, error);

	if (passwd)
		(void)fclose(passwd);
	if (group)
		(void)fclose(group);
	return result;
}

int user_join_group(struct user *user, const char *wanted, struct error *error)
{
	FILE *group = open_in_root(AT_FDCWD, "/etc/group");
	gid_t gid = 0;
	int result = find_group(wanted, group, &gid, error);

	if (group)
		(void)fclose(group);
	for (size_t i = 0; !result && i < user->group_count; i++)
		if (user->groups[i] == gid)
			return 0;
	if (!result)
		add_group(user, gid);
	return result;
}

char *user_name_of(uid_t uid)
{
	FILE *passwd = open_in_root(AT_FDCWD, "/etc/passwd");
	const struct passwd *entry = NULL;

	while (passwd && (entry = fgetpwent(passwd)) && entry->pw_uid != uid)
		continue;

	char *name = entry ? memory_printf("%s", entry->pw_name) : memory_printf("%u", uid);

	if (passwd)
		(void)fclose(passwd);
	return name;
}

void user_free(struct user *user)
{
	free(user->groups);
	free(user->home);
}
