/* Writes what firmware and GRUB hand over into the fake machine, and reads it back. */
#ifndef UNIT_TABLES_H
#define UNIT_TABLES_H

#include "fake/fake.h"

static phys_t cursor;

static inline void emit(const void *data, size_t bytes)
{
	memcpy(fake.memory + cursor, data, bytes);
	cursor += bytes;
}

#define EMIT(type, ...) emit((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

static inline uint64_t read_number(phys_t address, size_t bytes)
{
	uint64_t number = 0;

	memcpy(&number, fake.memory + address, bytes);
	return number;
}

#endif
