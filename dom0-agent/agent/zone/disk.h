/*
 * The files of a zone's own disk, in its folder or in a snapshot's. Until the zone is first saved
 * that is one flat file. After that it is a stack (protocol/disk_layers.h), which layers.json
 * lists, and whose lower files are shared by hard links.
 *
 * A new top is listed before the VMM is told of it. It is empty, and so the stack is right whether
 * or not the VMM ever changes over.
 */
#ifndef ALCOVE_AGENT_ZONE_DISK_H
#define ALCOVE_AGENT_ZONE_DISK_H

#include "protocol/disk_layers.h"

#define DISK_FLAT_NAME "disk"
#define scoped_disk __attribute__((cleanup(disk_close)))

/* Starts zeroed. Only the last can be written. */
struct disk_files {
	size_t count;
	int fds[DISK_MAX_LAYERS];
};

int disk_open(int folder, struct disk_files *files, struct error *error);
void disk_close(struct disk_files *files);

/* If the stack is full, two layers are merged first, which takes as long as copying them. */
int disk_add_layer(int folder, bool is_durable, struct error *error);

/* Links all but the top into an empty folder. Fails if anything could still write to those. */
int disk_share(int from, int to, struct error *error);

/* Gives an empty folder all the layers of such a one, under a top of its own. */
int disk_inherit(int from, int to, bool is_durable, struct error *error);

#endif
