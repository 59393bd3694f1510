#include "share/fs/replay.h"

#include <errno.h>
#include <linux/xattr.h>
#include <stdlib.h>
#include <string.h>

#include "share/fs/describe.h"
#include "share/fs/descriptors.h"
#include "share/fs/refresher.h"
#include "share/fs/settings.h"

static struct fuse_attr_out describe_anyhow(struct node *node)
{
	struct fuse_attr_out answer;

	if (describe_node(node, &answer))
		answer = (struct fuse_attr_out){.attr = describe_ghost(node)};
	/* With no link, it would lose its watches before the events of what was in it. */
	if (S_ISDIR(node->type) && !answer.attr.nlink) {
		answer.attr.nlink = 1;
		answer.attr_valid = 0;
	}
	return answer;
}

static struct fuse_entry_out count_entry(struct node *node)
{
	struct fuse_attr_out attributes = describe_anyhow(node);

	node->lookups++;
	return (struct fuse_entry_out){.nodeid = node_id(node),
				       .attr_valid = attributes.attr_valid,
				       .attr = attributes.attr};
}

static int answer_node(struct request *request, struct node *node)
{
	struct fuse_entry_out entry;

	if (!node || node_id(node) == FUSE_ROOT_ID)
		return ENOENT;
	entry = count_entry(node);
	return request_put(request, &entry, sizeof(entry));
}

static int answer_ghost(struct request *request, bool is_folder)
{
	return answer_node(request, node_make_ghost(is_folder ? S_IFDIR : S_IFREG));
}

/* A file that the zone does not know stays unknown, or it would come to cache all the host makes.
 */
static int answer_truth(struct request *request)
{
	struct fuse_entry_out entry;

	if (describe_name(request->node, request->names[0], DESCRIBE_IF_KNOWN, &entry))
		return ENOENT;
	entry.entry_valid = 0;
	return request_put(request, &entry, sizeof(entry));
}

static bool is_of_kind(const struct node *node, const struct change *change)
{
	return node && S_ISDIR(node->type) == !!(change->flags & ALCOVE_NOTICE_FOLDER);
}

/* Only for a file that has gone for good, since the zone will end the watches on it. */
static int answer_victim(struct request *request, const struct change *change)
{
	struct node *victim = node_find(change->victim);
	struct statx status;

	if (!is_of_kind(victim, change) || !victim->source || !SLIST_EMPTY(&victim->names) ||
	    (!node_stat(victim, &status) && status.stx_nlink))
		return ENOENT;

	struct fuse_entry_out entry = count_entry(victim);

	entry.attr.nlink = 1;
	entry.attr_valid = 0;
	/* The zone's kernel never lets a removed folder come back to life. */
	if (S_ISDIR(victim->type))
		node_retire(victim);
	return request_put(request, &entry, sizeof(entry));
}

static bool is_known(const struct request *request)
{
	return name_find(request->node, request->names[0]);
}

/* Calling a name absent takes off whatever the zone has mounted there or beneath. */
static bool may_be_mounted_on(const struct request *request)
{
	return is_known(request) &&
	       (settings.serves_roots || name_cover(request->node, request->names[0]));
}

static int look_up_moved(struct request *request, const struct change *change)
{
	bool is_folder = change->flags & ALCOVE_NOTICE_FOLDER;
	struct node *moved = node_find(change->node);

	if (!request->node->source)
		return change->folder ? ENOENT : answer_ghost(request, is_folder);
	if (node_id(request->node) != change->folder ||
	    strcmp(request->names[0], change->name) != 0)
		return answer_victim(request, change);
	if (is_known(request))
		return answer_truth(request);
	return is_of_kind(moved, change) ? answer_node(request, moved)
					 : answer_ghost(request, is_folder);
}

int replay_look_up(struct request *request)
{
	const struct change *change = refresher_find_change(request);
	const char *name = request->names[0];

	if (strlen(name) > NAME_MAX && *name == ALCOVE_REFRESH_LIMBO)
		return answer_ghost(request, true);
	if (strlen(name) > NAME_MAX)
		return answer_node(request,
				   node_find(strtoull(name + ALCOVE_REFRESH_MARK_BYTES, NULL, 10)));
	switch (change ? change->kind : ALCOVE_NOTICE_NAME) {
	case ALCOVE_NOTICE_CREATED:
		return may_be_mounted_on(request) ? answer_truth(request) : ENOENT;
	case ALCOVE_NOTICE_DELETED:
		if (is_known(request))
			return answer_truth(request);
		return answer_victim(request, change)
			       ? answer_ghost(request, change->flags & ALCOVE_NOTICE_FOLDER)
			       : 0;
	case ALCOVE_NOTICE_MOVED:
		return look_up_moved(request, change);
	case ALCOVE_NOTICE_TOUCHED:
		return answer_truth(request) ? answer_ghost(request, false) : 0;
	default:
		return answer_truth(request);
	}
}

int replay_get_attributes(struct request *request)
{
	struct fuse_attr_out answer = describe_anyhow(request->node);

	return request_put(request, &answer, sizeof(answer));
}

/* The zone would cache an absent access list. A refusal it does not, and root passes anyway. */
int replay_get_extended(struct request *request)
{
	return strcmp(request->names[0], XATTR_NAME_CAPS) ? EACCES : ENODATA;
}

/* A folder that the zone already has must get its own entry back, for those who are in it. */
int replay_make(struct request *request)
{
	const struct name *name = name_find(request->node, request->names[0]);
	bool is_folder = request->header.opcode == FUSE_MKDIR;

	return is_folder && name && S_ISDIR(name->node->type) ? answer_node(request, name->node)
							      : answer_ghost(request, is_folder);
}

/* By deleting it or by moving it. */
int replay_remove(struct request *request)
{
	return is_known(request) ? EPERM : 0;
}

/* It opens for reading to drop the pages, and for writing to raise an event. */
int replay_open(struct request *request)
{
	bool is_reading = (request->in.open.flags & O_ACCMODE) == O_RDONLY;
	struct fuse_open_out answer = {.open_flags =
					       FOPEN_NOFLUSH | (is_reading ? 0 : FOPEN_KEEP_CACHE)};

	return request_put(request, &answer, sizeof(answer));
}

int replay_agree(struct request *request)
{
	(void)request;
	return 0;
}
