#include "fuzz.h"

#include <stdio.h>
#include <sys/param.h>

extern fuzz_harness *const __start_harnesses[], *const __stop_harnesses[];

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* The unit tests' fakes assert through cmocka, which outside a test would exit without a word. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	(void)count;
	(void)arguments;
	return setenv("CMOCKA_TEST_ABORT", "1", true);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	struct input input = {bytes, length};

	__start_harnesses[input_u8(&input) % (__stop_harnesses - __start_harnesses)](&input);
	return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
	abort();
}

struct input input_take(struct input *input, size_t length)
{
	struct input taken = {input->bytes, MIN(length, input->length)};

	input->bytes += taken.length;
	input->length -= taken.length;
	return taken;
}

void input_fill(struct input *input, void *to, size_t length)
{
	struct input taken = input_take(input, length);

	memset(mempcpy(to, taken.bytes, taken.length), 0, length - taken.length);
}

static uint64_t take_number(struct input *input, size_t width)
{
	uint64_t number = 0;

	input_fill(input, &number, width);
	return number;
}

uint8_t input_u8(struct input *input)
{
	return take_number(input, sizeof(uint8_t));
}

uint16_t input_u16(struct input *input)
{
	return take_number(input, sizeof(uint16_t));
}

uint32_t input_u32(struct input *input)
{
	return take_number(input, sizeof(uint32_t));
}

uint64_t input_u64(struct input *input)
{
	return take_number(input, sizeof(uint64_t));
}

char *input_line(struct input *input)
{
	const uint8_t *end = memchr(input->bytes, '\n', input->length);
	struct input line = input_take(input, end ? (size_t)(end - input->bytes) : input->length);

	input_take(input, 1);
	return strndup((const char *)line.bytes, line.length);
}

void input_damage(struct input *input, void *object, size_t size)
{
	for (unsigned int count = input_u8(input) % 4; count; count--) {
		size_t offset = input_u8(input) % size;
		size_t length = input_u8(input) % 9;

		input_fill(input, (char *)object + offset, MIN(length, size - offset));
	}
}
