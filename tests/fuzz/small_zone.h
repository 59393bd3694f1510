/* The unit tests' fake zone, with so little RAM that it can be compared whole, and two disks. */
#ifndef ALCOVE_TESTS_FUZZ_SMALL_ZONE_H
#define ALCOVE_TESTS_FUZZ_SMALL_ZONE_H

#include "fake_zone.h"

#define SMALL_RAM_BYTES 0x4000

/* The RAM is from the heap, so that AddressSanitizer watches both its ends. */
void small_zone_open(void);

/* Checks that the image is as it was, and that the other disk has kept its size. */
void small_zone_close(void);

#endif
