#include "boot_memory.h"

#include "memory/physical.h"

/* A table may claim 4 GiB. The boot would get through that, but the fuzzer has no time to. */
#define MAX_READS 20000

struct boot_memory boot_memory;
static unsigned int reads;

void boot_memory_run(enum alcove_backend vendor, void (*boot)(struct input *), struct input *input)
{
	jmp_buf halted;

	fake_power_on(vendor);
	boot_memory = (struct boot_memory){.readable = {0, UINT64_MAX}};
	reads = 0;
	fake.on_halt = &halted;
	if (!setjmp(halted))
		boot(input);
	fake.on_halt = NULL;
	/* A broken invariant names its source file, and is no refusal. */
	REQUIRE(strstr(fake.console, "alcove: stopped: hypervisor/") != fake.console);
}

struct range boot_memory_place(struct input *input, phys_t address)
{
	struct range place = {address, address + input->length};

	input_fill(input, fake.memory + address, input->length);
	return place;
}

static bool is_within(struct range range, phys_t start, uint64_t bytes)
{
	return start >= range.start && start <= range.end && bytes <= range.end - start;
}

void physical_read(void *to, phys_t from, uint64_t bytes)
{
	REQUIRE(boot_memory.readable.end == UINT64_MAX ||
		is_within(boot_memory.readable, from, bytes));
	if (++reads > MAX_READS)
		cpu_park();
	if (is_within((struct range){0, FAKE_MEMORY_BYTES}, from, bytes))
		memcpy(to, fake.memory + from, bytes);
	else
		memset(to, UINT8_MAX, bytes);
}

bool physical_take(void *to, struct range *from, uint64_t bytes)
{
	if (bytes > range_bytes(*from))
		return false;
	physical_read(to, range_take(from, bytes).start, bytes);
	return true;
}

static void *writable(phys_t start, uint64_t bytes)
{
	REQUIRE(ranges_contain(&boot_memory.writable, start, bytes));
	return fake.memory + start;
}

void physical_write(phys_t to, const void *from, uint64_t bytes)
{
	memcpy(writable(to, bytes), from, bytes);
}

void physical_clear(phys_t start, uint64_t bytes)
{
	memset(writable(start, bytes), 0, bytes);
}

void physical_copy(phys_t to, phys_t from, uint64_t bytes)
{
	physical_read(writable(to, bytes), from, bytes);
}
