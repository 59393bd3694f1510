/*
 * The files that the zone knows, and the names by which it knows them.
 *
 * Nothing is freed or closed before nodes_tidy(), so pointers and descriptors last until then.
 */
#ifndef ALCOVE_SHARE_FS_NODES_H
#define ALCOVE_SHARE_FS_NODES_H

#include "share/fs/covers.h"
#include "share/fs/marks.h"
#include "share/fs/sources.h"

/* Linux 6.8's. An older one gives the id that is reused. */
#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif

#define NODE_STATX (STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID | STATX_MNT_ID_UNIQUE)

struct name {
	struct table_entry entry;
	SLIST_ENTRY(name) link;
	struct node *folder, *node;
	bool is_watched; /* its folder had a mark when the name was last seen to hold */
	char text[];
};

/* A file that the zone has open. */
struct handle {
	struct table_entry entry;
	LIST_ENTRY(handle) link;
	struct node *node;
	int fd;
	int access; /* O_RDONLY, O_WRONLY or O_RDWR */
	bool is_flocked;
	bool is_direct;	     /* its reads and writes go past the zone's cache */
	bool renews_pages;   /* its opening dropped those pages, and new ones can be trusted */
	uint32_t renewed_at; /* the node's count of changes at that time */
};

/* The zone keeps a listing for as long as the folder's mtime stays the same. */
struct folder {
	const struct cover *cover;
	uint64_t absences;    /* has name_bit() of each name that the zone may cache as absent */
	uint64_t reported_ns; /* the host's mtime in the last answer */
	uint64_t listed_ns;   /* and when the last listing began */
	uint32_t salt_ns;     /* added to that time, for each change that did not move it */
	uint32_t listed_at;   /* the node's count of changes at that time */
	bool is_listed;	      /* and has not changed since */

	/* For prefetching. */
	bool is_wanted : 1, is_handed_out : 1;
	bool is_fetched : 1; /* listed to its end */
	bool awaits_relisting : 1;
	uint8_t time_outs;
	uint32_t misses, swept_children;
	uint64_t bytes;
};

struct node {
	struct table_entry by_id, by_inode;
	TAILQ_ENTRY(node) recent;
	SLIST_HEAD(, name) names; /* the latest first; a folder has one at most */
	LIST_HEAD(, handle) handles;
	struct source *source; /* NULL for a ghost, which stands for no file of the host's */
	struct mark *mark;
	uint64_t lookups; /* the zone's count */
	uint64_t inode, birth_ns;
	uint64_t fingerprint; /* of its size and times, as last reported or listed */
	uint32_t device, generation;
	uint32_t holds; /* names within it */
	uint32_t changes;
	gid_t group;
	int fd;
	uint16_t type;	     /* as in a mode */
	bool is_indexed : 1; /* in by_inode */
	bool is_recent : 1;
	bool is_top : 1;    /* of its mount */
	bool is_queued : 1; /* the backlog has a notice for it */
	bool is_twin : 1; /* one name of an overlay's file, which a write may part from the rest */
	bool has_good_pages : 1;
	bool is_changed_by_zone : 1; /* since the fingerprint was taken */
	bool is_last_change_own : 1;
	struct folder folder[]; /* one, for a folder */
};

int nodes_start(void);
void nodes_stop(void);
void nodes_tidy(void);

size_t nodes_count(void);
size_t nodes_bytes(void);
/* Returns nodes_count() of them, to be freed. */
uint64_t *nodes_ids(void);

static inline uint64_t node_id(const struct node *node)
{
	return node ? node->by_id.key : 0;
}

static inline uint64_t nanoseconds(struct statx_timestamp time)
{
	return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

struct node *node_find(uint64_t id);

/* Whether status describes its file. at and path lead to what status describes, as for statx(). */
bool node_is(const struct node *node, const struct statx *status, int at, const char *path);

/* The node of the file at that name, or NULL if it has none. It is then known by that name. */
struct node *node_recognise(struct node *folder, const char *name, const struct statx *status,
			    int at, const char *path);

/* The same, but makes one. name is NULL for a file that has none. Returns NULL with errno. */
struct node *node_meet(struct node *folder, const char *name, const struct statx *status, int at,
		       const char *path);
struct node *node_make_ghost(mode_t type);

/*
 * For a server that goes on from a saved state. Such a node is stale, like one whose file is gone,
 * unless it is a ghost or is given a file. These two return NULL if the id is of no use.
 */
struct node *node_restore(uint64_t id, mode_t type, bool is_ghost);
struct handle *handle_restore(uint64_t id, struct node *node, int fd);
bool node_give_file(struct node *node, struct node *folder, const char *name,
		    const struct statx *status);

/* The latest ids of each kind, which are never used again. */
struct node_ids {
	uint64_t node, handle;
};

extern struct node_ids nodes_last_ids;

void node_forget(struct node *node, uint64_t lookups);

/* Its file is gone, so that one with the same number is another. */
void node_retire(struct node *node);

/* The host changed it, or may have: the zone is to ask about it again. */
void node_doubt(struct node *node);
/* The zone changed it, and so knows that it must ask again. */
void node_note_own_change(struct node *node);
void node_outdate_listing(struct node *node);

bool name_is_component(const char *name);
uint64_t name_bit(const char *text);
struct name *name_find(const struct node *folder, const char *text);
/* Also by another spelling, where the file system folds case. NULL if it has none. */
const struct cover *name_cover(struct node *folder, const char *text);
void name_set(struct node *folder, const char *text, struct node *node);
void name_drop(struct name *name);

/* Takes over the descriptor. */
struct handle *handle_add(struct node *node, int fd);
struct handle *handle_find(uint64_t id);
void handle_close(struct handle *handle);

#endif
