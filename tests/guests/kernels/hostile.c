/*
 * A kernel for the real VMM, which drives its disk and its console in bad faith. The test writes
 * the name of a misdeed over the placeholder. One that the zone survives ends in a triple fault.
 */
#include "runtime/guest.h"

#define DISK 0xd0003000
#define SERIAL 0x3f8
#define TABLES 0x40000
#define QUEUE_SIZE 4
#define RACED_REQUESTS 3000

enum {
	QUEUE_NUM = 0x38,
	QUEUE_READY = 0x44,
	QUEUE_NOTIFY = 0x50,
	QUEUE_DESCRIPTORS = 0x80,
	QUEUE_AVAILABLE = 0x90,
	QUEUE_USED = 0xa0,
	HAS_NEXT = 1,
	IS_WRITABLE = 2,
};

static volatile struct {
	uint64_t address;
	uint32_t length;
	uint16_t flags, next;
} descriptors[QUEUE_SIZE] __attribute__((aligned(16)));

static volatile struct {
	uint16_t flags, index, ring[QUEUE_SIZE];
} available = {.flags = 1};

static volatile uint32_t used[1 + 2 * QUEUE_SIZE];
static volatile uint64_t read_request[2];
static volatile char misdeed[] = "the misdeed's name";
static volatile bool is_racing;

static bool is_asked(const char *name)
{
	for (size_t i = 0; misdeed[i] == name[i]; i++) {
		if (!name[i])
			return true;
	}
	return false;
}

static void say(const char *text)
{
	while (*text)
		__asm__ volatile("outb %0, %w1" : : "a"(*text++), "d"(SERIAL));
}

static void write_register(uint64_t offset, uint32_t value)
{
	__asm__ volatile("mov %0, (%1)" : : "a"(value), "d"(DISK + offset) : "memory");
}

static void map_four_gib(void)
{
	*word_at(TABLES) = (TABLES + PAGE_BYTES) | 3;
	for (uint64_t gib = 0; gib < 4; gib++)
		*word_at(TABLES + PAGE_BYTES + 8 * gib) = (TABLES + (2 + gib) * PAGE_BYTES) | 3;
	for (uint64_t page = 0; page < 4ULL * 512; page++)
		*word_at(TABLES + 2 * PAGE_BYTES + 8 * page) = page << 21 | 0x83;
	WRITE(cr3, TABLES);
}

static void describe(unsigned place, uint64_t address, uint32_t length, uint16_t flags)
{
	descriptors[place].address = address;
	descriptors[place].length = length;
	descriptors[place].flags = flags;
	descriptors[place].next = place + 1;
}

static void prepare_read(void)
{
	write_register(QUEUE_NUM, QUEUE_SIZE);
	write_register(QUEUE_DESCRIPTORS, (uint64_t)descriptors);
	write_register(QUEUE_AVAILABLE, (uint64_t)&available);
	write_register(QUEUE_USED, is_asked("ring outside") ? 0xfffffff0 : (uint64_t)used);
	write_register(QUEUE_READY, 1);
	describe(0, (uint64_t)read_request, sizeof(read_request), HAS_NEXT);
	describe(1, GUEST_FREE_MEMORY, PAGE_BYTES, HAS_NEXT | IS_WRITABLE);
	describe(2, GUEST_FREE_MEMORY + PAGE_BYTES, 1, IS_WRITABLE);
}

static void submit(void)
{
	available.index++;
	write_register(QUEUE_NOTIFY, 0);
}

/* Each look of the VMM's finds a good buffer, or one that no check could let through. */
void second_cpu_main(void)
{
	for (is_racing = true;;) {
		descriptors[1].address = 1ULL << 46;
		for (unsigned i = 0; i < 100; i++)
			descriptors[1].address = GUEST_FREE_MEMORY;
	}
}

static void corrupt(void)
{
	if (is_asked("loop"))
		descriptors[1].next = 1;
	if (is_asked("wild next"))
		descriptors[0].next = UINT16_MAX;
	if (is_asked("wrapping buffer"))
		descriptors[1].address = -PAGE_BYTES / 2;
	if (is_asked("too many"))
		available.index = 1000;
}

void guest_main(void)
{
	map_four_gib();
	prepare_read();
	submit();
	say(used[0] >> 16 == 1 ? "an honest request was served\n" : "no answer\n");
	while (is_asked("console"))
		say("the same line, over and over again, for ever and ever and ever and ever and ever\n");
	for (unsigned count = 1; is_asked("storm"); count++) {
		write_register(QUEUE_NUM, 0);
		if (count % 100 == 0)
			say("\n");
	}
	corrupt();
	if (is_asked("race")) {
		enable_apic();
		start_second_cpu();
		while (!is_racing)
			continue;
		for (unsigned i = 0; i < RACED_REQUESTS; i++)
			submit();
	}
	submit();
	say("survived\n");
	__asm__ volatile("xor %esp, %esp; push %rax");
}
