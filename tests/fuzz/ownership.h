/* Follows the zones that hypercalls make, and checks whose the pool's frames are. */
#ifndef ALCOVE_TESTS_FUZZ_OWNERSHIP_H
#define ALCOVE_TESTS_FUZZ_OWNERSHIP_H

#include <stdint.h>

void ownership_add(uint64_t handle);
void ownership_remove(uint64_t handle);
void ownership_destroy_all(void);

/* The handle of the zone that was made in that turn, even if it is gone; or 0. */
uint64_t ownership_handle(unsigned int number);

/* The word that a zone writes to its memory. It may read only its own, and its ancestors'. */
uint64_t ownership_mark(uint64_t handle);
void ownership_check_word(uint64_t handle, uint64_t word);

/* Changes with any zone's state or size, and with the pool's. */
uint64_t ownership_digest(void);

/* No frame has two owners, or is owned and not lent. */
void ownership_check_frames(void);

/* dom0 reaches no frame that is free or a template's. */
void ownership_check_grants(void);

#endif
