/* User namespaces that exist to map ids. */
#ifndef ALCOVE_SHARE_ID_MAP_H
#define ALCOVE_SHARE_ID_MAP_H

#include <stdint.h>

#include "base/error.h"

#define ID_MAP_BYTES 256

/* Two ids that trade places, while all others stay. They may be the same. */
struct id_swap {
	uint32_t one, other;
};

/* In the form of /proc/PID/uid_map. */
void id_map_format(struct id_swap swap, char text[ID_MAP_BYTES]);

/* Returns a descriptor of a new user namespace. */
int id_map_open(struct id_swap uids, struct id_swap gids, struct error *error);

#endif
