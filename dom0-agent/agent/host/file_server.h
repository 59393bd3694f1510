/* Starts alcove-share, as protocol/share.h describes. */
#ifndef ALCOVE_AGENT_HOST_FILE_SERVER_H
#define ALCOVE_AGENT_HOST_FILE_SERVER_H

#include "agent/model/types.h"

/* requests is for a mounter, or -1. The caller closes the server's two descriptors, come what may.
 */
int file_server_start(const cJSON *words, int slot, int cgroup, int requests,
		      struct vmm_file_server *server, struct error *error);

#endif
