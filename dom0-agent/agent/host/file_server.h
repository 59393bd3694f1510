/* Starts alcove-share, as protocol/share.h describes. */
#ifndef ALCOVE_AGENT_HOST_FILE_SERVER_H
#define ALCOVE_AGENT_HOST_FILE_SERVER_H

#include "agent/model/types.h"

/*
 * Makes the sockets between a VMM and a server, which may then start in either order. The caller
 * closes all four descriptors, come what may.
 */
int file_server_link(struct vmm_file_server *vmms_ends, struct vmm_file_server *own_ends,
		     struct error *error);

/* requests is for a mounter, or -1. This does not wait, so the VMM too is told of a failure. */
int file_server_start(const cJSON *words, int slot, int cgroup, int requests,
		      const struct vmm_file_server *own_ends, struct error *error);

#endif
