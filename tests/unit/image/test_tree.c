/* The tree under the sanitizers, which cannot follow it into the jail. */
#include "../agent/check.h"

#include <sys/stat.h>

#include "image/flatten/tree.h"

#define SEEDS 200
#define LAYERS 5
#define CHANGES_PER_LAYER 60

/* Stands for a file's contents. The leak check finds any that is never discarded. */
struct file_data {
	uint32_t names_seen;
};

static void discard(void *context, struct file_data *data)
{
	(void)context;
	free(data);
}

static char *random_path(unsigned int *seed, const char *names)
{
	char *path = memory_zeroed(16), *end = path;

	for (int depth = rand_r(seed) % 4; depth >= 0; depth--) {
		char name = names[(size_t)rand_r(seed) % strlen(names)];

		*end++ = name;
		if (name == '.')
			*end++ = name;
		*end++ = depth ? '/' : '\0';
	}
	return path;
}

static void add(struct tree *tree, const char *path, uint16_t type, unsigned int *seed)
{
	struct error error;
	struct node *node = tree_add(tree, path, &(struct attributes){.mode = type}, &error);

	if (node && type == S_IFREG)
		node->data = memory_zeroed(sizeof(*node->data));
	if (node && type == S_IFLNK)
		node->target = random_path(seed, "abc./");
}

/* Many of these are refused, which must leave the tree as sound as the rest do. */
static void change_at_random(struct tree *tree, unsigned int *seed)
{
	scoped_memory char *path = random_path(seed, "abc");
	scoped_memory char *other = random_path(seed, "abc");
	int choice = rand_r(seed) % 7;
	struct error error;

	if (choice < 3)
		add(tree, path, (uint16_t[]){S_IFREG, S_IFDIR, S_IFLNK}[choice], seed);
	else if (choice < 5)
		tree_add_hard_link(tree, path, other, &error);
	else if (choice == 5)
		tree_white_out(tree, path, &error);
	else
		tree_clear_parent(tree, path, &error);
}

static void visit_files(const struct dentry *folder, void (*visit)(struct node *node))
{
	scoped_memory struct dentry **children = tree_list(folder);

	for (struct dentry **child = children; *child; child++) {
		assert_ptr_equal((*child)->parent, folder);
		assert_true((*child)->layer <= folder->layer);
		assert_true(!child[1] || strcmp(child[0]->name, child[1]->name) < 0);
		if (S_ISDIR((*child)->node->attributes.mode))
			visit_files(*child, visit);
		else if (S_ISREG((*child)->node->attributes.mode))
			visit((*child)->node);
	}
}

static void count_name(struct node *node)
{
	node->data->names_seen++;
}

static void check_link_count(struct node *node)
{
	assert_int_equal(node->link_count, node->data->names_seen);
}

static void any_changes_leave_a_sound_tree(void **state)
{
	(void)state;
	for (unsigned int first_seed = 0; first_seed < SEEDS; first_seed++) {
		unsigned int seed = first_seed;
		struct tree tree;

		tree_init(&tree, discard, NULL);
		for (tree.layer = 1; tree.layer <= LAYERS; tree.layer++)
			for (int i = 0; i < CHANGES_PER_LAYER; i++)
				change_at_random(&tree, &seed);
		visit_files(&tree.root, count_name);
		visit_files(&tree.root, check_link_count);
		tree_release(&tree);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(any_changes_leave_a_sound_tree)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
