#include "review/hazards.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

#define HOOK "a hook, which git runs"
#define SETTINGS "git's settings, which can name programs to run"
#define BLINDS "it can make git overlook other changes"
#define TOOL "an editor, a shell or an agent may run what it names"
#define BUILD "a build or an installation runs it"

/* Each is matched against the end of a path, in any case. A star crosses slashes. */
static const struct {
	const char *pattern, *hazard;
} known[] = {
	{".git/hooks", HOOK},
	{".git/hooks/*", HOOK},
	{".git/*/hooks/*", HOOK},
	{".husky/*", HOOK},
	{".githooks/*", HOOK},
	{".pre-commit-config.yaml", HOOK},
	{".git", "a repository, with settings and hooks of its own"},
	{".git/config*", SETTINGS},
	{".git/*/config*", SETTINGS},
	{".git/*commondir", SETTINGS},
	{".git/*rebase-merge/git-rebase-todo", SETTINGS},
	{".git/*info/attributes", SETTINGS},
	{".gitattributes", SETTINGS},
	{".gitmodules", SETTINGS},
	{".git/*info/exclude", BLINDS},
	{".git/*index", BLINDS},
	{".git/*refs/replace/*", BLINDS},
	{".gitignore", BLINDS},
	{".envrc", TOOL},
	{".vscode/*", TOOL},
	{".idea/*", TOOL},
	{".devcontainer/*", TOOL},
	{".claude/*", TOOL},
	{".cursor/*", TOOL},
	{".mcp.json", TOOL},
	{".github/workflows/*", "CI runs it"},
	{".gitlab-ci.yml", "CI runs it"},
	{"Makefile", BUILD},
	{"GNUmakefile", BUILD},
	{"CMakeLists.txt", BUILD},
	{"package.json", BUILD},
	{".npmrc", BUILD},
	{"setup.py", BUILD},
	{"conftest.py", BUILD},
	{"*.pth", BUILD},
	{"build.rs", BUILD},
	{".cargo/config*", BUILD},
};

/* After a name, ".." may go back through another link, so the text cannot say where it ends. */
static bool may_lead_out(const struct item *item)
{
	scoped_memory char *copy = memory_printf("%s", item->target);
	bool has_descended = false;
	long depth = 0;

	for (const struct item *above = item->parent; above; above = above->parent)
		depth++;
	for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
		if (!strcmp(part, "..") && (has_descended || !depth--))
			return true;
		has_descended |= *part && strcmp(part, ".") != 0 && strcmp(part, "..") != 0;
	}
	return *item->target == '/';
}

static const char *find_by_name(const char *path)
{
	for (const char *end = path; end; end = strchr(end, '/'), end += !!end)
		for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
			if (!fnmatch(known[i].pattern, end, FNM_CASEFOLD))
				return known[i].hazard;
	return NULL;
}

const char *hazards_find(const struct item *item)
{
	const mode_t runs = S_IXUSR | S_IXGRP | S_IXOTH;
	bool was_executable = S_ISREG(item->host.mode) && (item->host.mode & runs);

	if (item->status == 'D')
		return NULL;
	if (item->target && may_lead_out(item))
		return "a link that leads out of the tree";

	const char *hazard = find_by_name(item->path);

	if (hazard)
		return hazard;
	if (S_ISREG(item->mode) && (item->mode & runs))
		return was_executable ? "an executable" : "a new executable";
	return !item->target && (item->mode & ~item->host.mode & S_IWOTH) ? "anyone may write to it"
									  : NULL;
}
