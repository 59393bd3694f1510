/*
 * The input is the sections of a zone's state, each a kind, a number, a length and some first
 * bytes, and then damage to the file. Their checksums are right, so that what reads them is
 * reached.
 */
#include <sys/mman.h>

#include "base/scope.h"
#include "fuzz.h"
#include "small_zone.h"
#include "vmm/session/process.h"
#include "vmm/session/reports.h"
#include "vmm/state/file.h"
#include "vmm/state/state.h"

#define MAX_SECTIONS 32
#define MAX_BYTES 8192

/* Returns whether the damage changed a byte. */
static bool write_state(int fd, struct input *input)
{
	static char bytes[MAX_BYTES], sound[UINT8_MAX];
	struct state_file file = {fd, .error = &zone.error};

	state_file_put(&file, STATE_FORMAT, STATE_VERSION, "", 0);
	for (unsigned int kind, count = 0;
	     count < MAX_SECTIONS && (kind = input_u8(input)) > STATE_END; count++) {
		uint64_t number = input_u16(input);
		size_t length = input_u16(input) % (MAX_BYTES + 1);

		memset(bytes, 0, sizeof(bytes));
		input_fill(input, bytes, input_u8(input));
		state_file_put(&file, kind, number, bytes, length);
	}
	REQUIRE(!state_file_put(&file, STATE_END, 0, "", 0));

	size_t length = (size_t)pread(fd, sound, sizeof(sound), 0);

	input_damage(input, memcpy(bytes, sound, length), length);
	REQUIRE(pwrite(fd, bytes, length, 0) == (ssize_t)length);
	return memcmp(bytes, sound, length) != 0;
}

FUZZ(input)
{
	scoped_fd int fd = fake_file(NULL, 0);

	small_zone_open();

	struct vcpus vcpus = {.machine = &zone.machine, .count = 1};
	struct session session = {.machine = &zone.machine, .vcpus = &vcpus};
	bool is_damaged = write_state(fd, input);

	reports_open(&session);
	if (!state_load(&session, fd, VMM_RESTORE, &zone.error)) {
		REQUIRE(!is_damaged);
		(void)state_resume(&session, &zone.error);
	}
	while (!LIST_EMPTY(&session.processes))
		process_end(LIST_FIRST(&session.processes), &(struct vmm_exit){0});
	vsock_close(&zone.machine.vsock, &session.channel);
	byte_queue_clear(&session.reports);
	byte_queue_clear(&session.question);
	small_zone_close();
}
