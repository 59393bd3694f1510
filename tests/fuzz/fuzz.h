/* What every harness shares: its entry point, its checks, and the reading of its input. */
#ifndef ALCOVE_TESTS_FUZZ_H
#define ALCOVE_TESTS_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Past its end it reads as zeros, so that any bytes are a whole input. */
struct input {
	const uint8_t *bytes;
	size_t length;
};

typedef void fuzz_harness(struct input *input);

/*
 * Begins a file's harness, which must leave nothing behind that would change the next run. A target
 * is one or more of them, and an input's first byte chooses among those in the order of linking.
 */
#define FUZZ(name)                                                                                 \
	static fuzz_harness harness;                                                               \
	static fuzz_harness *const listed __attribute__((used, section("harnesses"))) = harness;   \
	static void harness(struct input *(name))

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Takes that many bytes, or as many as are left. */
struct input input_take(struct input *input, size_t length);
void input_fill(struct input *input, void *to, size_t length);

/* Little-endian. */
uint8_t input_u8(struct input *input);
uint16_t input_u16(struct input *input);
uint32_t input_u32(struct input *input);
uint64_t input_u64(struct input *input);

/* Takes bytes up to a newline or the end, as a string to be freed. */
char *input_line(struct input *input);

/*
 * Damages a well-formed object: a count of up to three, then for each an offset, a length of up to
 * eight, and the bytes. A single 0 leaves it whole.
 */
void input_damage(struct input *input, void *object, size_t size);

#endif
