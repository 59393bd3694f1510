#include "init/container/device_filter.h"

#include <linux/bpf.h>
#include <linux/major.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/byte_queue.h"
#include "base/scope.h"

#define LOAD(field)                                                                                \
	{BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1,                                          \
	 offsetof(struct bpf_cgroup_dev_ctx, field), 0}
#define COMPUTE(operation, target, value) {BPF_ALU | (operation) | BPF_K, (target), 0, 0, (value)}
#define SKIP_IF(test, value, count) {BPF_JMP | (test) | BPF_K, BPF_REG_2, 0, (count), (value)}

#define MAY_USE ((BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16)
#define LAST_HARMLESS_MEMORY_MINOR 9 /* urandom; kmsg comes after it */

/* Each skip lands on the exit, with 1 to allow, or just before it. */
static const struct bpf_insn program[] = {
	COMPUTE(BPF_MOV, BPF_REG_0, 1),
	LOAD(access_type),
	SKIP_IF(BPF_JSET, MAY_USE, 1),
	{.code = BPF_JMP | BPF_EXIT},
	SKIP_IF(BPF_JSET, BPF_DEVCG_DEV_BLOCK, 6),
	LOAD(major),
	SKIP_IF(BPF_JEQ, TTYAUX_MAJOR, 5),
	SKIP_IF(BPF_JEQ, UNIX98_PTY_SLAVE_MAJOR, 4),
	SKIP_IF(BPF_JNE, MEM_MAJOR, 2),
	LOAD(minor),
	SKIP_IF(BPF_JLE, LAST_HARMLESS_MEMORY_MINOR, 1),
	COMPUTE(BPF_MOV, BPF_REG_0, 0),
	{.code = BPF_JMP | BPF_EXIT},
};

static int program_fd = -1;

static int load(const struct bpf_insn *instructions, size_t count, struct error *error)
{
	/* Static, because the kernel wants all of the union's other bytes to be zero. */
	static union bpf_attr request;

	request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
	request.insns = (uintptr_t)instructions;
	request.insn_cnt = (uint32_t)count;
	request.license = (uintptr_t)"MIT";

	int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));

	return fd < 0 ? error_from_errno(error, "cannot load the device filter") : fd;
}

int device_filter_load(struct error *error)
{
	program_fd = load(program, ARRAY_LENGTH(program), error);
	return program_fd < 0 ? -1 : 0;
}

static int apply(enum bpf_cmd command, uint32_t flags, int filter, int cgroup, struct error *error)
{
	static union bpf_attr request;

	request.target_fd = (uint32_t)cgroup;
	request.attach_bpf_fd = (uint32_t)filter;
	request.attach_type = BPF_CGROUP_DEVICE;
	request.attach_flags = flags;
	if (syscall(SYS_bpf, command, &request, sizeof(request)) < 0)
		return error_from_errno(error, "cannot set which devices the container may use");
	return 0;
}

int device_filter_attach(int cgroup, struct error *error)
{
	return apply(BPF_PROG_ATTACH, BPF_F_ALLOW_MULTI, program_fd, cgroup, error);
}

int device_filter_detach(int cgroup, struct error *error)
{
	return apply(BPF_PROG_DETACH, 0, program_fd, cgroup, error);
}

static void allow_device(struct byte_queue *filter, const char *description)
{
	char *rest;
	int major = (int)strtol(description, &rest, 10), minor = (int)strtol(rest, NULL, 10);
	const struct bpf_insn test[] = {
		LOAD(access_type),
		SKIP_IF(BPF_JSET, BPF_DEVCG_DEV_BLOCK, 6),
		LOAD(major),
		SKIP_IF(BPF_JNE, major, 4),
		LOAD(minor),
		SKIP_IF(BPF_JNE, minor, 2),
		COMPUTE(BPF_MOV, BPF_REG_0, 1),
		{.code = BPF_JMP | BPF_EXIT},
	};

	byte_queue_append(filter, test, sizeof(test));
}

int device_filter_widen(int cgroup, const struct spec *spec, struct error *error)
{
	__attribute__((cleanup(byte_queue_clear))) struct byte_queue filter = {0};
	size_t position = 0;

	for (const char *device; (device = spec_next_of(spec, &position, ALCOVE_SPEC_DEVICE));)
		allow_device(&filter, device);
	byte_queue_append(&filter, program, sizeof(program));

	scoped_fd int wider = load((const struct bpf_insn *)byte_queue_front(&filter),
				   filter.length / sizeof(*program), error);

	if (wider < 0 || apply(BPF_PROG_ATTACH, BPF_F_ALLOW_MULTI, wider, cgroup, error) < 0)
		return -1;
	return device_filter_detach(cgroup, error);
}
