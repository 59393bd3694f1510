#include "review/hazards.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

#define HOOK "a hook, which git runs"
#define REPOSITORY "a repository, with settings and hooks of its own"
#define SETTINGS "git's settings, which can name programs to run"
#define BLINDS "it can make git overlook other changes"
#define TOOL "an editor, a shell or an agent may run what it names"
#define BUILD "a build or an installation runs it"
#define LEADS_OUT "a link that leads out of the tree"

#define MAX_LINK_STEPS 256

/* For a path as respell() gives it. A star crosses slashes, and the first that matches decides. */
static const struct {
	const char *pattern, *hazard;
} known[] = {
	{"*.git/hooks", HOOK},
	{"*.git/hooks/*", HOOK},
	{"*.git/*/hooks/*", HOOK},
	{"*/.husky/*", HOOK},
	{"*/.githooks/*", HOOK},
	{"*/.pre-commit-config.yaml", HOOK},
	{"*/.git", REPOSITORY},
	{"*.git/config*", SETTINGS},
	{"*.git/*/config*", SETTINGS},
	{"*.git/*commondir", SETTINGS},
	{"*.git/*rebase-merge/git-rebase-todo", SETTINGS},
	{"*.git/*info/attributes", SETTINGS},
	{"*/.gitattributes", SETTINGS},
	{"*/.gitconfig", SETTINGS},
	{"*/.gitmodules", SETTINGS},
	{"*.git/*info/exclude", BLINDS},
	{"*.git/*info/grafts", BLINDS},
	{"*.git/*index", BLINDS},
	{"*.git/*packed-refs", BLINDS},
	{"*.git/*refs/replace/*", BLINDS},
	{"*/.gitignore", BLINDS},
	{"*/.envrc", TOOL},
	{"*/.bashrc", TOOL},
	{"*/.bash_profile", TOOL},
	{"*/.profile", TOOL},
	{"*/.zshrc", TOOL},
	{"*/.vscode/*", TOOL},
	{"*/.idea/*", TOOL},
	{"*/.devcontainer/*", TOOL},
	{"*/.claude/*", TOOL},
	{"*/.cursor/*", TOOL},
	{"*/.mcp.json", TOOL},
	{"*/.github/workflows/*", "CI runs it"},
	{"*/.gitlab-ci.yml", "CI runs it"},
	{"*/makefile", BUILD},
	{"*/gnumakefile", BUILD},
	{"*/cmakelists.txt", BUILD},
	{"*/package.json", BUILD},
	{"*/.npmrc", BUILD},
	{"*/setup.py", BUILD},
	{"*/conftest.py", BUILD},
	{"*.pth", BUILD},
	{"*/build.rs", BUILD},
	{"*/.cargo/config*", BUILD},
	/* git takes any folder with a HEAD for a bare repository, and obeys its config. */
	{"*.git/*head", NULL},
	{"*/head", REPOSITORY},
};

/* What a file system that folds case may take for ASCII. */
static const struct {
	const char *odd, *plain;
} spellings[] = {
	{"\u00df", "ss"}, {"\u0130", "i"},  {"\u0131", "i"},   {"\u017f", "s"},
	{"\u1e9e", "ss"}, {"\u212a", "k"},  {"\ufb01", "fi"},  {"\ufb02", "fl"},
	{"\ufb05", "st"}, {"\ufb06", "st"}, {"git~1", ".git"},
};

/* Returns the end of what it wrote, which is no longer than the name. */
static char *respell_name(char *to, const char *name)
{
	char *end = to;

	while (*name) {
		size_t i = 0;

		while (i < ARRAY_LENGTH(spellings) &&
		       strncasecmp(name, spellings[i].odd, strlen(spellings[i].odd)) != 0)
			i++;
		if (i < ARRAY_LENGTH(spellings)) {
			end = stpcpy(end, spellings[i].plain);
			name += strlen(spellings[i].odd);
		} else if (isascii(*name++)) {
			*end++ = (char)tolower(name[-1]);
		}
	}
	while (end > to && strchr(". ", end[-1]))
		end--;
	return end;
}

/*
 * The path from the source's own name on, as any file system might read it: in lower case, without
 * a name's last dots and blanks, which FAT drops, and without the rest of Unicode, of which HFS+
 * and ext4 ignore some.
 */
static char *respell(const struct review *review, const struct item *item)
{
	const char *top = basename(review->sources[item->mount].path);
	scoped_memory char *copy = memory_printf("%s/%s", top, item->path);
	char *plain = memory_zeroed(strlen(copy) + 2), *end = plain;

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		end = respell_name(stpcpy(end, "/"), name);
	*end = '\0';
	return plain;
}

static bool is_on_the_way(const char *pattern, const char *path)
{
	for (const char *end = pattern + 1; (end = strchr(end + 1, '/'));) {
		scoped_memory char *folder = memory_printf("%.*s", (int)(end - pattern), pattern);

		if (!fnmatch(folder, path, 0))
			return true;
	}
	return false;
}

static const char *find_by_name(const struct review *review, const struct item *item)
{
	scoped_memory char *path = respell(review, item);

	/* git trusts an object's name, and so never shows that it has other contents. */
	if (item->status == 'M' && (!fnmatch("*.git/*objects/[0-9a-f][0-9a-f]/*", path, 0) ||
				    !fnmatch("*.git/*objects/pack/pack-*", path, 0)))
		return "it rewrites what git has stored";
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
		if (!fnmatch(known[i].pattern, path, 0))
			return known[i].hazard;
		if (item->target && is_on_the_way(known[i].pattern, path))
			return "a link in place of a folder whose files can name programs to run";
	}
	return NULL;
}

/* After a name, ".." may go back through a link that comes later, so nobody can say where to. */
static bool climbs_after_a_name(const char *target)
{
	scoped_memory char *copy = memory_printf("%s", target);
	bool has_descended = false;

	for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
		if (!strcmp(part, "..") && has_descended)
			return true;
		has_descended |= *part && strcmp(part, ".") != 0 && strcmp(part, "..") != 0;
	}
	return false;
}

/* Returns the target of the link that is there, to be freed, or NULL. */
static char *read_link(const struct review *review, uint32_t mount, const char *path,
		       bool is_applied)
{
	const struct item *item = is_applied ? review_find(review, mount, path) : NULL;
	char target[PATH_MAX];

	if (item && !item->left_out)
		return item->target ? memory_printf("%s", item->target) : NULL;

	scoped_fd int fd = review_open_beneath(&review->sources[mount], path, O_PATH);
	ssize_t length = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof(target));

	return length < 0 ? NULL : memory_printf("%.*s", (int)length, target);
}

static void drop_last_name(char *path)
{
	*(strrchr(path, '/') ?: path) = '\0';
}

/* Walks as the kernel would, through the host's tree as it is, or with every change applied. */
static const char *follow(const struct review *review, const struct item *item, bool is_applied)
{
	scoped_memory char *place = memory_printf("%s", item->parent ? item->parent->path : "");
	scoped_memory char *way = memory_printf("%s", item->target);
	struct hide_place ignored;
	int steps = 0;

	for (char *rest = way, *name; (name = strsep(&rest, "/"));) {
		if (++steps > MAX_LINK_STEPS)
			return "a link that is too tangled to follow";
		if ((name == way && !*name) || (!strcmp(name, "..") && !*place))
			return LEADS_OUT;
		if (!strcmp(name, ".."))
			drop_last_name(place);
		if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
			continue;

		scoped_memory char *above = place, *target = NULL, *old_way = NULL;

		place = memory_printf("%s%s%s", above, *above ? "/" : "", name);
		if (!(target = read_link(review, item->mount, place, is_applied)))
			continue;
		drop_last_name(place);
		old_way = way;
		rest = way = memory_printf("%s/%s", target, rest ?: "");
	}
	return hide_walk(&review->hidden, &ignored, place, 0) ||
			       hide_walk(&review->hidden, &ignored, place, HIDE_FOLDER)
		       ? "a link to something hidden"
		       : NULL;
}

/* The user may apply the link without the changes that it passes through. */
static const char *judge_link(const struct review *review, const struct item *item)
{
	return climbs_after_a_name(item->target)
		       ? LEADS_OUT
		       : follow(review, item, true) ?: follow(review, item, false);
}

const char *hazards_find(const struct review *review, const struct item *item)
{
	const mode_t runs = S_IXUSR | S_IXGRP | S_IXOTH;
	bool was_executable = S_ISREG(item->host.mode) && (item->host.mode & runs);

	if (item->status == 'D')
		return NULL;

	const char *hazard =
		(item->target ? judge_link(review, item) : NULL) ?: find_by_name(review, item);

	if (hazard)
		return hazard;
	if (S_ISREG(item->mode) && (item->mode & runs))
		return was_executable ? "an executable" : "a new executable";
	return !item->target && (item->mode & ~item->host.mode & S_IWOTH) ? "anyone may write to it"
									  : NULL;
}
