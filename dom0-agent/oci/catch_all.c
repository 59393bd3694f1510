#include "oci/catch_all.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/scope.h"

#define KEY_OFFSET (-4)

/* clang-format off */
#define COPY(to, from) {BPF_ALU64 | BPF_MOV | BPF_X, (to), (from), 0, 0}
#define COMPUTE(operation, to, value) {BPF_ALU64 | (operation) | BPF_K, (to), 0, 0, (value)}
#define LOAD(field) {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_6, offsetof(struct bpf_sk_lookup, field), 0}
#define SET_KEY(value) {BPF_ST | BPF_MEM | BPF_W, BPF_REG_10, 0, KEY_OFFSET, (value)}
#define SKIP_IF(subject, test, value, count) {BPF_JMP | (test) | BPF_K, (subject), 0, (count), (value)}
#define CALL(helper) {BPF_JMP | BPF_CALL, 0, 0, 0, (helper)}
/* clang-format on */

static int listeners = -1;

/* The kernel wants all of the union's other bytes to be zero. This clears it for the next call. */
static int call_bpf(enum bpf_cmd command, union bpf_attr *request)
{
	int result = (int)syscall(SYS_bpf, command, request, sizeof(*request));

	memset(request, 0, sizeof(*request));
	return result;
}

static int load_program(union bpf_attr *request)
{
	const struct bpf_insn program[] = {
		COPY(BPF_REG_6, BPF_REG_1),
		LOAD(protocol),
		SKIP_IF(BPF_REG_2, BPF_JNE, IPPROTO_TCP, 19),
		LOAD(local_ip4),
		SET_KEY(CATCH_LOCALHOST),
		SKIP_IF(BPF_REG_2, BPF_JEQ, (int)htonl(INADDR_LOOPBACK), 3),
		/* The rest of the loopback network has Docker's name server. */
		COMPUTE(BPF_AND, BPF_REG_2, 0xff),
		SKIP_IF(BPF_REG_2, BPF_JEQ, IN_LOOPBACKNET, 14),
		SET_KEY(CATCH_OWN_ADDRESSES),
		{BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, listeners},
		{0},
		COPY(BPF_REG_2, BPF_REG_10),
		COMPUTE(BPF_ADD, BPF_REG_2, KEY_OFFSET),
		CALL(BPF_FUNC_map_lookup_elem),
		SKIP_IF(BPF_REG_0, BPF_JEQ, 0, 7),
		COPY(BPF_REG_7, BPF_REG_0),
		COPY(BPF_REG_1, BPF_REG_6),
		COPY(BPF_REG_2, BPF_REG_0),
		COMPUTE(BPF_MOV, BPF_REG_3, 0),
		CALL(BPF_FUNC_sk_assign),
		COPY(BPF_REG_1, BPF_REG_7),
		CALL(BPF_FUNC_sk_release),
		/* The long skips all land here. */
		COMPUTE(BPF_MOV, BPF_REG_0, SK_PASS),
		{.code = BPF_JMP | BPF_EXIT},
	};

	request->prog_type = BPF_PROG_TYPE_SK_LOOKUP;
	request->expected_attach_type = BPF_SK_LOOKUP;
	request->insns = (uintptr_t)program;
	request->insn_cnt = ARRAY_LENGTH(program);
	request->license = (uintptr_t)"MIT";
	return call_bpf(BPF_PROG_LOAD, request);
}

/* The link's descriptor is never closed. */
static int steer_namespace(union bpf_attr *request)
{
	request->map_type = BPF_MAP_TYPE_SOCKMAP;
	request->key_size = request->value_size = sizeof(uint32_t);
	request->max_entries = CATCH_KINDS;
	listeners = call_bpf(BPF_MAP_CREATE, request);

	scoped_fd int program = listeners < 0 ? -1 : load_program(request);
	scoped_fd int network = program < 0 ? -1 : open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

	request->link_create.prog_fd = (uint32_t)program;
	request->link_create.target_fd = (uint32_t)network;
	request->link_create.attach_type = BPF_SK_LOOKUP;
	return network < 0 ? -1 : call_bpf(BPF_LINK_CREATE, request);
}

/* For both families, unless dom0 has IPv6 off. listen() gives it a port that is of no use. */
static int open_listener(void)
{
	const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
	scoped_fd int fd = socket(AF_INET6, type, 0);

	if (fd < 0)
		fd = socket(AF_INET, type, 0);
	setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	return listen(fd, SOMAXCONN) ? -1 : take_fd(&fd);
}

static bool is_in_hosts_network(void)
{
	struct stat own, hosts;

	return !stat("/proc/self/ns/net", &own) && !stat("/proc/1/ns/net", &hosts) &&
	       own.st_ino == hosts.st_ino;
}

int catch_all_listen(enum catch_all_kind kind, struct error *error)
{
	static union bpf_attr request;
	scoped_fd int listener = open_listener();
	uint32_t key = kind;

	/* It would take the calls to every server of dom0's. */
	if (is_in_hosts_network())
		return error_set(error, ENOTSUP, "a zone cannot share the host's network");
	if (listener < 0 || (listeners < 0 && steer_namespace(&request) < 0))
		return error_from_errno(error, "cannot listen on the container's ports");
	request.map_fd = (uint32_t)listeners;
	request.key = (uintptr_t)&key;
	request.value = (uintptr_t)&listener;
	if (call_bpf(BPF_MAP_UPDATE_ELEM, &request))
		return error_from_errno(error, "cannot listen on the container's ports");
	return take_fd(&listener);
}
