/* The input is steps, each a store to a zone's RAM, or an exit that the VMM must serve. */
#include <errno.h>

#include "fuzz.h"
#include "protocol/vmm_start.h"
#include "small_zone.h"
#include "vmm/cpu/fetch.h"

#define MAX_STEPS 256
#define ADDRESS_BITS 0x000ffffffffff000ULL

enum step {
	STORE,
	MMIO,
	PORT,
	STEP_COUNT,
};

/* Intel SDM, "4-Level Paging". Returns -1 where the CPU would find no RAM. */
static int byte_at(uint64_t cr3, uint64_t linear)
{
	uint64_t address = cr3 & ADDRESS_BITS, entry;

	for (int level = 4; level && address < SMALL_RAM_BYTES; level--) {
		uint64_t span = 8ULL << 9 * level;

		memcpy(&entry, fake_at(address + linear / span % 512 * 8), sizeof(entry));
		if (!(entry & 1) || (level == 4 && (entry & 0x80)))
			break;
		address = entry & ADDRESS_BITS;
		if (level == 1 || (entry & 0x80)) {
			address = address / span * span + linear % span;
			return address < SMALL_RAM_BYTES ? *(uint8_t *)fake_at(address) : -1;
		}
	}
	return -1;
}

static void check_walk(const struct alcove_exit *exit)
{
	uint8_t bytes[DECODE_MAX_BYTES];
	size_t count =
		fetch_linear(&zone.machine.memory, exit->cr3, exit->rip, bytes, sizeof(bytes));

	for (size_t i = 0; i < count; i++)
		REQUIRE(bytes[i] == byte_at(exit->cr3, exit->rip + i));
	REQUIRE(count == sizeof(bytes) || byte_at(exit->cr3, exit->rip + count) < 0);
}

/* The hypervisor refuses any other answer. */
static void check_finish(const struct alcove_exit *exit, const struct alcove_finish *finish)
{
	bool is_mmio = exit->reason == ALCOVE_EXIT_MMIO;

	if (is_mmio && finish->flags == ALCOVE_FINISH_FAULT)
		return;
	REQUIRE((finish->flags & ~ALCOVE_FINISH_STANDING) ==
		(ALCOVE_FINISH_SKIP | (exit->is_write ? 0 : ALCOVE_FINISH_SET_GPR)));
	REQUIRE(finish->gpr < ALCOVE_GPR_COUNT && finish->length <= DECODE_MAX_BYTES);
	REQUIRE(is_mmio == (finish->length > 0) && (!is_mmio || exit->is_64bit));
}

/* The hypervisor repeats such an answer without asking, whatever the registers hold. */
static void check_standing(struct alcove_exit exit, const struct alcove_finish *finish)
{
	struct alcove_finish again;

	for (int i = 0; i < ALCOVE_GPR_COUNT; i++)
		exit.gpr[i] = ~exit.gpr[i];
	REQUIRE(!machine_serve(&zone.machine, &exit, &again, &zone.error));
	REQUIRE(!memcmp(&again, finish, sizeof(again)));
}

static struct alcove_exit take_exit(enum step step, struct input *input)
{
	uint8_t flags = input_u8(input);
	struct alcove_exit exit = {.is_write = flags & 1, .is_64bit = !(flags & 2)};
	uint32_t value = input_u32(input);

	for (int i = 0; i < ALCOVE_GPR_COUNT; i++)
		exit.gpr[i] = (uint64_t)i << 56 | value;
	if (step == PORT) {
		exit.reason = ALCOVE_EXIT_PORT;
		exit.size = 1 << flags / 4 % 3;
		exit.address = VMM_SERIAL_PORT + input_u8(input) % 8;
	} else {
		exit.reason = ALCOVE_EXIT_MMIO;
		exit.address = input_u32(input) | ALCOVE_DEVICE_WINDOW_START;
		exit.cr3 = input_u16(input);
		exit.rip = input_u64(input);
		check_walk(&exit);
	}
	return exit;
}

/* Returns false once the zone is ended. */
static bool take_step(struct input *input)
{
	enum step step = input_u8(input) % STEP_COUNT;
	struct alcove_finish finish;

	if (step == STORE) {
		uint16_t address = input_u16(input) % (SMALL_RAM_BYTES - sizeof(uint64_t) + 1);

		input_fill(input, fake_at(address), sizeof(uint64_t));
		return true;
	}
	struct alcove_exit exit = take_exit(step, input);

	if (machine_serve(&zone.machine, &exit, &finish, &zone.error) < 0) {
		REQUIRE(zone.error.code == EPROTO || zone.error.code == ECANCELED);
		return false;
	}
	check_finish(&exit, &finish);
	if (finish.flags & ALCOVE_FINISH_STANDING)
		check_standing(exit, &finish);
	return true;
}

FUZZ(input)
{
	small_zone_open();
	for (int steps = 0; steps < MAX_STEPS && input->length && take_step(input); steps++)
		continue;
	small_zone_close();
}
