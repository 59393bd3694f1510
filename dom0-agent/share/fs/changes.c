#include "share/fs/changes.h"

#include <errno.h>
#include <linux/fuse.h>
#include <string.h>
#include <unistd.h>

#include "share/fs/backlog.h"
#include "share/fs/descriptors.h"
#include "share/fs/hiding.h"
#include "share/fs/overlaid.h"
#include "share/fs/settings.h"

#define CONTENT_EVENTS (FAN_MODIFY | FAN_ATTRIB | FAN_CLOSE_WRITE)
#define BUFFER_BYTES 32768
/* Above three handles and two names. */
#define MAX_EVENT_BYTES 4096
/* Far more than a full queue takes, and a bound for when the host refills it faster. */
#define MAX_READS 4096

/* A file, or a name in a folder. Its key is 0 if the event has no such part. */
struct place {
	uint64_t key;
	const char *name;
};

struct event {
	uint64_t mask;
	bool is_echo;
	const struct node *origin;
	struct place file, name, new_name;
};

/* Drops or adds the name, as the host has it now. Returns the id of a node that lost it, or 0. */
static uint64_t check_name(struct node *folder, const char *text)
{
	struct name *name = name_find(folder, text);
	struct node *former = name ? name->node : NULL, *present = NULL;
	int at = node_fd(folder);
	struct statx status;

	if (at >= 0 && !statx(at, text, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, NODE_STATX, &status))
		present = node_recognise(folder, text, &status, at, text);
	if (!present && name)
		name_drop(name);
	return present == former ? 0 : node_id(former);
}

static struct node *node_at(const struct node *folder, const char *text)
{
	const struct name *name = name_find(folder, text);

	return name ? name->node : NULL;
}

static bool is_hidden(struct node *folder, const char *name, uint64_t events)
{
	const struct cover *cover = name_cover(folder, name);
	const struct node *node = node_at(folder, name);

	return (cover && cover->is_hidden && node && !node->source) ||
	       (!node && hiding_bars_name(folder, name, events & FAN_ONDIR));
}

static void doubt_folder(struct node *folder)
{
	node_outdate_listing(folder);
	node_doubt(folder);
}

void changes_correct_name(const struct node *folder, const char *name, bool was_known)
{
	if (was_known || name_find(folder, name) || (folder->folder->absences & name_bit(name)))
		backlog_add(&(struct change){
			.kind = ALCOVE_NOTICE_NAME, .folder = node_id(folder), .name = name});
}

static void tell(const struct change *change)
{
	if (!backlog_is_crowded()) {
		backlog_add(change);
		return;
	}
	backlog_add_late(change);
	if (change->kind == ALCOVE_NOTICE_TOUCHED)
		return;

	/* A folder has one name, so it may have lost this one to the check of another. */
	bool was_known = change->node || change->victim || (change->flags & ALCOVE_NOTICE_FOLDER);

	if (change->folder)
		changes_correct_name(node_find(change->folder), change->name, was_known);
	if (change->new_folder)
		changes_correct_name(node_find(change->new_folder), change->new_name, was_known);
}

static void tell_of_content(struct change change, uint64_t events)
{
	change.kind = ALCOVE_NOTICE_TOUCHED;
	change.flags = (events & FAN_MODIFY ? ALCOVE_NOTICE_WRITTEN : 0) |
		       (events & FAN_ATTRIB ? ALCOVE_NOTICE_ATTRIBUTES : 0) |
		       (events & FAN_CLOSE_WRITE ? ALCOVE_NOTICE_CLOSED : 0);
	tell(&change);
}

static void touch(struct node *node, uint64_t events)
{
	if (!(events & CONTENT_EVENTS))
		return;
	node_doubt(node);
	tell_of_content((struct change){.node = node_id(node)}, events);
}

static void tell_of_name(struct change change, uint8_t kind)
{
	change.kind = kind;
	tell(&change);
}

/* An engine's entries come and go there. The zone caches no absence of one, and watches none. */
static void take_root_event(struct node *root, const char *name, uint64_t events)
{
	if ((events & FAN_DELETE) && check_name(root, name))
		changes_correct_name(root, name, true);
}

/* Only events of one file are merged, so this is the order in which they came. */
void changes_assume(struct node *folder, const char *name, uint64_t events)
{
	struct change change = {.flags = events & FAN_ONDIR ? ALCOVE_NOTICE_FOLDER : 0,
				.folder = node_id(folder),
				.name = name};
	bool is_renaming = events & (FAN_CREATE | FAN_DELETE);

	if (node_id(folder) == FUSE_ROOT_ID) {
		take_root_event(folder, name, events);
		return;
	}
	if (is_renaming)
		doubt_folder(folder);
	if (is_hidden(folder, name, events))
		return;
	if (is_renaming)
		change.victim = check_name(folder, name);
	if (events & FAN_CREATE)
		tell_of_name(change, ALCOVE_NOTICE_CREATED);
	node_doubt(node_at(folder, name));
	if (events & CONTENT_EVENTS)
		tell_of_content(change, events);
	if (events & FAN_DELETE)
		tell_of_name(change, ALCOVE_NOTICE_DELETED);
	node_doubt(node_find(change.victim));
}

/* The zone's own rename may still wait for its answer, and holds the lock for renames. */
static void tell_in_halves(const struct change *move)
{
	struct change half = *move;

	half.new_folder = 0;
	if (half.folder)
		tell_of_name(half, ALCOVE_NOTICE_DELETED);
	half.folder = move->new_folder;
	half.name = move->new_name;
	if (half.folder)
		tell_of_name(half, ALCOVE_NOTICE_CREATED);
}

/* Either folder may be NULL, if the zone does not know it. */
static void take_move(const struct event *event, struct node *from, struct node *to)
{
	const char *name = event->name.name, *new_name = event->new_name.name;
	struct change change = {.kind = ALCOVE_NOTICE_MOVED,
				.flags = event->mask & FAN_ONDIR ? ALCOVE_NOTICE_FOLDER : 0};

	if (from)
		doubt_folder(from);
	if (to)
		doubt_folder(to);
	if (from && !is_hidden(from, name, event->mask)) {
		change.folder = node_id(from);
		change.name = name;
		change.node = check_name(from, name);
	}
	if (to && !is_hidden(to, new_name, event->mask)) {
		change.new_folder = node_id(to);
		change.new_name = new_name;
		change.victim = check_name(to, new_name);
		change.node = change.node ?: node_id(node_at(to, new_name));
	}
	if (event->is_echo)
		tell_in_halves(&change);
	else if (change.folder || change.new_folder)
		tell(&change);
	node_doubt(node_find(change.node));
	node_doubt(node_find(change.victim));
	if (change.new_folder)
		node_doubt(node_at(to, new_name));
}

/* Returns NULL if the zone has made the change itself, through this very node. */
static struct node *node_to_tell(const struct event *event, const struct table_entry *entry)
{
	struct node *node = node_find(TABLE_OWNER(entry, const struct mark, entry)->node);
	const struct node *origin = event->origin;

	if (!event->is_echo || !origin || node->source != origin->source)
		return node;
	if (node == origin || S_ISDIR(node->type) || S_ISDIR(origin->type))
		return NULL;
	return node->is_twin || origin->is_twin ? node : NULL;
}

static struct node *find_partner(uint64_t key, const struct node *other)
{
	TABLE_FOREACH(entry, &marks, key) {
		struct node *node = node_find(TABLE_OWNER(entry, struct mark, entry)->node);

		if (node->source == other->source && S_ISDIR(node->type))
			return node;
	}
	return NULL;
}

static void take_rename(const struct event *event)
{
	struct node *node;

	TABLE_FOREACH(entry, &marks, event->name.key)
		if ((node = node_to_tell(event, entry)) && S_ISDIR(node->type))
			take_move(event, node, find_partner(event->new_name.key, node));
	TABLE_FOREACH(entry, &marks, event->new_name.key)
		if ((node = node_to_tell(event, entry)) && S_ISDIR(node->type) &&
		    !find_partner(event->name.key, node))
			take_move(event, NULL, node);
}

static bool is_told_by_name(const struct event *event, const struct node *node)
{
	const struct node *folder = find_partner(event->name.key, node);

	return folder && node_at(folder, event->name.name) == node;
}

static void take_event(const struct event *event)
{
	struct node *node;

	TABLE_FOREACH(entry, &marks, event->name.key) {
		if (!(node = node_to_tell(event, entry)) || !S_ISDIR(node->type))
			continue;
		if (strcmp(event->name.name, ".") != 0)
			changes_assume(node, event->name.name, event->mask);
		else
			touch(node, event->mask);
	}
	TABLE_FOREACH(entry, &marks, event->file.key)
		if ((node = node_to_tell(event, entry)) && !is_told_by_name(event, node))
			touch(node, event->mask);
}

/* dom0's kernel is trusted, so its records are taken as they come. */
static void read_places(const char *records, const char *end, struct event *event)
{
	while (records < end) {
		const struct fanotify_event_info_fid *record = (const void *)records;
		const struct file_handle *handle = (const void *)record->handle;
		struct place place = {marks_key(&record->fsid, handle),
				      (const char *)handle->f_handle + handle->handle_bytes};

		if (record->hdr.info_type == FAN_EVENT_INFO_TYPE_FID)
			event->file = place;
		else if (record->hdr.info_type == FAN_EVENT_INFO_TYPE_NEW_DFID_NAME)
			event->new_name = place;
		else if (record->hdr.info_type != FAN_EVENT_INFO_TYPE_DFID)
			event->name = place;
		records += record->hdr.len;
	}
}

static bool take_events(const char *bytes, const char *end, const struct node *origin)
{
	struct fanotify_event_metadata header;
	bool has_foreign = false;

	for (; bytes < end; bytes += header.event_len) {
		memcpy(&header, bytes, sizeof(header));

		struct event event = {header.mask, header.pid == settings.own_pid, .origin = origin,
				      .name.name = "", .new_name.name = ""};

		has_foreign |= !event.is_echo;
		if ((event.mask & FAN_Q_OVERFLOW) || backlog_is_full())
			backlog_overflow();
		if (backlog_is_dropping())
			continue;
		overlaid_note_events();
		hiding_forget_paths();
		read_places(bytes + header.metadata_len, bytes + header.event_len, &event);
		(event.mask & FAN_RENAME ? take_rename : take_event)(&event);
	}
	return has_foreign;
}

bool changes_take(const struct node *origin)
{
	static _Alignas(uint64_t) char bytes[BUFFER_BYTES];
	bool has_foreign = false;
	ssize_t length = BUFFER_BYTES;

	if (settings.events_fd < 0)
		return false;
	backlog_begin_intake();
	for (int reads = 0; length > BUFFER_BYTES - MAX_EVENT_BYTES; reads++) {
		length = read(settings.events_fd, bytes, sizeof(bytes));
		if (length > 0)
			has_foreign |= take_events(bytes, bytes + length, origin);
		if (reads == MAX_READS || (length < 0 && errno != EAGAIN)) {
			backlog_overflow();
			break;
		}
	}
	backlog_end_intake();
	return has_foreign;
}
