/* From a faulting instruction to a device: memory checks, the page walk and the decoder. */
#include <linux/virtio_mmio.h>

#include "base/array.h"
#include "fake_zone.h"
#include "vmm/cpu/decode.h"
#include "vmm/cpu/fetch.h"

#define CODE(text) (const uint8_t *)(text), sizeof(text) - 1
#define OLD 0x1122334455667788ULL
#define READ 0xf1f2f3f4f5f6f7f8ULL

TEST(only_whole_ranges_of_ram_are_reached)
{
	struct guest_memory memory = {zone.machine.memory.base, ALCOVE_DEVICE_WINDOW_START + 4096};

	assert_ptr_equal(guest_memory_at(&memory, 5, 10), memory.base + 5);
	assert_non_null(guest_memory_at(&memory, ALCOVE_DEVICE_WINDOW_START - 1, 1));
	assert_null(guest_memory_at(&memory, ALCOVE_DEVICE_WINDOW_START - 1, 2));
	assert_null(guest_memory_at(&memory, ALCOVE_DEVICE_WINDOW_END - 1, 1));
	assert_non_null(guest_memory_at(&memory, ALCOVE_DEVICE_WINDOW_END, 4096));
	assert_null(guest_memory_at(&memory, ALCOVE_DEVICE_WINDOW_END, 4097));
	assert_null(guest_memory_at(&memory, 2, UINT64_MAX));
	assert_null(guest_memory_at(&memory, UINT64_MAX, 2));
	assert_null(guest_memory_at(&zone.machine.memory, ALCOVE_DEVICE_WINDOW_END, 1));
}

static uint64_t *entry(uint64_t table, int index)
{
	return (uint64_t *)fake_at(table) + index;
}

TEST(the_walk_follows_pages_and_stops_where_they_end)
{
	const struct guest_memory *memory = &zone.machine.memory;
	uint64_t no_execute = 1ULL << 63;
	uint64_t cr3 = 0x10000 | 0x123; /* with a PCID */
	uint64_t linear = 0xffffffff80000ffe;
	char bytes[4];

	*entry(0x10000, 511) = 0x11001;
	*entry(0x11000, 510) = 0x12001;
	*entry(0x12000, 0) = 0x13001;
	*entry(0x13000, 0) = 0x21001 | no_execute;
	memcpy(fake_at(0x21ffe), "ab", 2);
	memcpy(fake_at(0x20000), "cd", 2);
	assert_int_equal(fetch_linear(memory, cr3, linear, bytes, 4), 2);
	*entry(0x13000, 1) = FAKE_RAM_BYTES | 1;
	assert_int_equal(fetch_linear(memory, cr3, linear, bytes, 4), 2);
	*entry(0x13000, 1) = 0x20001;
	assert_int_equal(fetch_linear(memory, cr3, linear, bytes, 4), 4);
	assert_memory_equal(bytes, "abcd", 4);

	/* A large page, whose PAT bit is no part of its address. */
	*entry(0x12000, 0) = 0x200081 | 0x1000;
	memcpy(fake_at(0x200ffe), "wxyz", 4);
	assert_int_equal(fetch_linear(memory, cr3, linear, bytes, 4), 4);
	assert_memory_equal(bytes, "wxyz", 4);
	assert_int_equal(fetch_linear(memory, FAKE_RAM_BYTES, linear, bytes, 4), 0);
}

static const struct {
	const uint8_t *bytes;
	size_t length;
	uint8_t size;
	bool is_write;
	int gpr; /* the one that holds OLD */
	uint64_t result;
} moves[] = {
	{CODE("\x8b\x07"), 4, false, 0, 0xf5f6f7f8},			  /* mov (%rdi),%eax */
	{CODE("\x44\x8b\x60\x70"), 4, false, 12, 0xf5f6f7f8},		  /* 0x70(%rax),%r12d */
	{CODE("\x48\x8b\x8c\x24\0\1\0\0"), 8, false, 1, READ},		  /* 0x100(%rsp),%rcx */
	{CODE("\x66\x8b\x10"), 2, false, 2, 0x112233445566f7f8},	  /* (%rax),%dx */
	{CODE("\x8a\x20"), 1, false, 0, 0x112233445566f888},		  /* (%rax),%ah */
	{CODE("\x40\x8a\x20"), 1, false, 4, 0x11223344556677f8},	  /* (%rax),%spl */
	{CODE("\x0f\xb6\x30"), 1, false, 6, 0xf8},			  /* movzbl (%rax),%esi */
	{CODE("\x66\x0f\xb6\x00"), 1, false, 0, 0x11223344556600f8},	  /* movzbw */
	{CODE("\x0f\xb7\x05\1\2\3\4"), 2, false, 0, 0xf7f8},		  /* movzwl x(%rip) */
	{CODE("\x89\x34\x25\0\xc0\x5f\xff"), 4, true, 6, 0x55667788},	  /* %esi,absolute */
	{CODE("\x41\x89\x45\x00"), 4, true, 0, 0x55667788},		  /* %eax,(%r13) */
	{CODE("\x88\x38"), 1, true, 3, 0x77},				  /* %bh,(%rax) */
	{CODE("\x48\x3e\x89\x00"), 4, true, 0, 0x55667788},		  /* a stray REX */
	{CODE("\xc6\x40\x01\x80"), 1, true, 0, 0x80},			  /* movb $0x80 */
	{CODE("\x66\xc7\x00\x34\x12"), 2, true, 0, 0x1234},		  /* movw $0x1234 */
	{CODE("\x48\xc7\x00\xfe\xff\xff\xff"), 8, true, 0, (uint64_t)-2}, /* movq $-2 */
};

TEST(each_form_of_move_is_decoded)
{
	for (size_t i = 0; i < ARRAY_LENGTH(moves); i++) {
		uint64_t gprs[ALCOVE_GPR_COUNT] = {0};
		struct decoded_move move;

		gprs[moves[i].gpr] = OLD;
		assert_false(decode_move(moves[i].bytes, moves[i].length - 1, &move));
		assert_true(decode_move(moves[i].bytes, moves[i].length, &move));
		assert_int_equal(move.length, moves[i].length);
		assert_int_equal(move.size, moves[i].size);
		assert_int_equal(move.is_write, moves[i].is_write);
		assert_int_equal(move.gpr, moves[i].gpr);
		assert_int_equal(move.is_write ? decode_stored_value(&move, gprs)
					       : decode_loaded_register(&move, gprs, READ),
				 moves[i].result);
	}
}

TEST(other_instructions_are_refused)
{
	struct decoded_move move;

	assert_false(decode_move(CODE("\x8b\xc0"), &move));		  /* between registers */
	assert_false(decode_move(CODE("\x01\x07"), &move));		  /* add */
	assert_false(decode_move(CODE("\xf3\xa4"), &move));		  /* rep movsb */
	assert_false(decode_move(CODE("\xc7\x08\0\0\0\0"), &move));	  /* another extension */
	assert_false(decode_move(CODE("ffffffffffffff\x8b\x07"), &move)); /* 16 bytes */
}

TEST(an_exit_is_finished_or_faulted)
{
	struct alcove_exit exit = {.address = LAYOUT_VIRTIO_BASE, .is_64bit = 1};
	struct alcove_finish finish;

	assert_int_equal(fake_execute(CODE("\x44\x8b\x60\x00"), exit, &finish), 0);
	assert_int_equal(finish.flags, ALCOVE_FINISH_SKIP | ALCOVE_FINISH_SET_GPR);
	assert_int_equal(finish.length, 4);
	assert_int_equal(finish.gpr, 12);
	assert_memory_equal(&finish.value, "virt\0\0\0", 8);

	/* Another CPU may have changed the instruction since the exit. */
	assert_int_equal(fake_execute(CODE("\x89\x07"), exit, &finish), 0);
	assert_int_equal(finish.flags, ALCOVE_FINISH_FAULT);
	exit.is_64bit = 0;
	assert_int_equal(fake_execute(CODE("\x8b\x07"), exit, &finish), 0);
	assert_int_equal(finish.flags, ALCOVE_FINISH_FAULT);
}

TEST(an_address_with_no_device_ends_the_zone)
{
	assert_int_equal(fake_write(fake_register(SLOT_COUNT, 0), 0), -1);
	assert_int_equal(fake_write(ALCOVE_DEVICE_WINDOW_START, 0), -1);
	assert_contains(zone.error.message, "0xc0000000, where it has no device");
}

TEST(only_moves_in_kernel_text_are_remembered)
{
	struct alcove_exit kernel = {.is_64bit = 1, .cr3 = 0x10000, .rip = 0xffffffff80020000};
	struct alcove_exit user = {.is_64bit = 1, .cr3 = 0x10000, .rip = 0x7f80020000};
	struct fetch *fetch = &zone.machine.fetch;
	struct decoded_move move;

	*entry(0x10000, 511) = *entry(0x10000, 0) = 0x11001;
	*entry(0x11000, 510) = 0x81;
	for (size_t i = 0; i <= FETCH_KNOWN_MOVES; i++, kernel.rip += 2) {
		memcpy(fake_at(0x20000 + 2 * i), "\x8b\x0f", 2);
		assert_true(fetch_move(fetch, &zone.machine.memory, &user, &move));
		assert_true(fetch_move(fetch, &zone.machine.memory, &kernel, &move));
	}
	*entry(0x11000, 510) = 0;
	kernel.rip = 0xffffffff80020002;
	assert_false(fetch_move(fetch, &zone.machine.memory, &user, &move));
	assert_true(fetch_move(fetch, &zone.machine.memory, &kernel, &move));
	assert_int_equal(move.gpr, ALCOVE_RCX);
}

static bool is_answered_for_good(const void *code, size_t length, uint64_t rip, uint32_t offset)
{
	struct alcove_exit exit = {.reason = ALCOVE_EXIT_MMIO,
				   .address = LAYOUT_VIRTIO_BASE + offset,
				   .is_64bit = 1,
				   .cr3 = 0x10000,
				   .rip = rip};
	struct alcove_finish finish;

	*entry(0x10000, 511) = *entry(0x10000, 0) = 0x11001;
	*entry(0x11000, 510) = 0x81;
	memcpy(fake_at(rip & 0xfffff), code, length);
	assert_int_equal(machine_serve(&zone.machine, &exit, &finish, &zone.error), 0);
	assert_true(finish.flags & ALCOVE_FINISH_SKIP);
	return finish.flags & ALCOVE_FINISH_STANDING;
}

TEST(only_the_kernels_whole_accesses_to_a_stateless_register_are_answered_for_good)
{
	const uint64_t kernel = 0xffffffff80020000, user = 0x7f80020000;
	const uint32_t stateless = VIRTIO_MMIO_INTERRUPT_STATUS;

	assert_true(is_answered_for_good(CODE("\x8b\x07"), kernel, stateless));
	assert_false(is_answered_for_good(CODE("\x8b\x07"), kernel, VIRTIO_MMIO_STATUS));
	assert_false(is_answered_for_good(CODE("\x8b\x07"), user, stateless));
	assert_false(is_answered_for_good(CODE("\x8a\x07"), kernel + 2, stateless));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(only_whole_ranges_of_ram_are_reached),
		FAKE_TEST(the_walk_follows_pages_and_stops_where_they_end),
		FAKE_TEST(each_form_of_move_is_decoded),
		FAKE_TEST(other_instructions_are_refused),
		FAKE_TEST(an_exit_is_finished_or_faulted),
		FAKE_TEST(
			only_the_kernels_whole_accesses_to_a_stateless_register_are_answered_for_good),
		FAKE_TEST(an_address_with_no_device_ends_the_zone),
		FAKE_TEST(only_moves_in_kernel_text_are_remembered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
