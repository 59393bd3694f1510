/* The input is steps of a zone's init, which may lie, and of the agent, with the VMM between them.
 */
#include <sys/param.h>

#include "fake_agent.h"
#include "fake_zone.h"
#include "fuzz.h"
#include "vmm/session/ending.h"
#include "vmm/session/orders.h"
#include "vmm/session/reports.h"

#define MAX_STEPS 48
#define PORTS 32
#define REPORT_TYPES 16
#define VERBS 16

enum step {
	REPORT,
	RUBBISH,
	PACKET,
	REQUEST,
	ANSWER,
	STEP_COUNT,
};

struct report {
	struct alcove_init_header header;
	uint8_t payload[sizeof(struct alcove_question)];
};

static const uint32_t report_lengths[REPORT_TYPES] = {
	[ALCOVE_REPORT_READY] = sizeof(uint32_t),
	[ALCOVE_REPORT_FAILED] = sizeof(struct alcove_failure),
	[ALCOVE_REPORT_ENDED] = sizeof(struct alcove_ending),
	[ALCOVE_REPORT_USAGE] = sizeof(struct alcove_usage),
	[ALCOVE_REPORT_QUESTION] = sizeof(struct alcove_question),
	[ALCOVE_REPORT_PROGRAM] = sizeof(struct alcove_program),
	[ALCOVE_REPORT_ADJUSTED] = sizeof(struct alcove_adjusted),
	[ALCOVE_REPORT_CLOCK] = sizeof(uint64_t),
	[ALCOVE_REPORT_LOOKUP] = sizeof(struct alcove_lookup),
	[ALCOVE_REPORT_DROWSY] = sizeof(struct alcove_drowsy),
};

static struct session session;
static struct byte_queue said; /* all of the control channel */
static jmp_buf *on_exit_call;

_Noreturn void __real__exit(int status);
_Noreturn void __wrap__exit(int status);

/* libFuzzer calls this too. */
void __wrap__exit(int status)
{
	if (on_exit_call && !status)
		longjmp(*on_exit_call, 1);
	__real__exit(status);
}

static void send_packet(uint32_t port, uint16_t operation, const void *bytes, uint32_t length)
{
	struct virtio_vsock_hdr header = {
		.dst_port = port, .op = operation, .len = length, .buf_alloc = VSOCK_WINDOW_BYTES};

	if (port == ALCOVE_INIT_CONTROL_PORT && operation == VIRTIO_VSOCK_OP_RW && length)
		byte_queue_append(&said, bytes, length);
	if (fake_vsock_send(header, bytes) < 0)
		ending_fail(&session, &zone.error);
	REQUIRE(session.reports.length < sizeof(struct alcove_init_header) + MESSAGE_MAX_BYTES);
}

/* In two packets, as a stream may cut it. */
static void send_report(struct input *input)
{
	struct report report = {.header.type = input_u8(input) % REPORT_TYPES};

	report.header.process = input_u8(input);
	report.header.length = report_lengths[report.header.type];
	input_damage(input, &report.header, sizeof(report.header));
	memset(report.payload, input_u8(input), sizeof(report.payload));
	input_fill(input, report.payload, input_u8(input));

	size_t length = MIN(sizeof(report.header) + report.header.length, sizeof(report));
	size_t cut = input_u8(input) % length;

	send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, &report, cut);
	send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, (char *)&report + cut,
		    length - cut);
}

static void send_any_packet(struct input *input)
{
	uint8_t port = input_u8(input) % PORTS, operation = input_u8(input);
	uint8_t bytes[UINT8_MAX];

	send_packet(port, operation, memset(bytes, port, sizeof(bytes)), input_u8(input));
}

static void make_request(struct input *input)
{
	struct vmm_request request = {.verb = input_u8(input) % VERBS};

	request.process = input_u8(input);
	request.flags = input_u8(input);
	/* These have nothing to do with what init says, and take other descriptors. */
	if (request.verb != VMM_NETWORK && request.verb != VMM_WIRE && request.verb != VMM_IDENTITY)
		fake_agent_request(&session, request);
}

static void take_step(struct input *input)
{
	enum step step = input_u8(input) % STEP_COUNT;

	if (step == REPORT) {
		send_report(input);
	} else if (step == RUBBISH) {
		struct input bytes = input_take(input, input_u8(input));

		send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, bytes.bytes,
			    bytes.length);
	} else if (step == PACKET) {
		send_any_packet(input);
	} else if (step == REQUEST) {
		make_request(input);
	} else {
		fake_agent_answer(&session);
	}
	REQUIRE(!vsock_flush(&zone.machine.vsock, &zone.error));
	while (fake_vsock_receive())
		continue;
}

/* The code in the first whole report of the main process's end, or -1. */
static int64_t reported_code(void)
{
	struct input rest = {(const uint8_t *)said.storage, said.length};
	struct alcove_init_header header;

	while (rest.length >= sizeof(header)) {
		input_fill(&rest, &header, sizeof(header));

		struct input payload = input_take(&rest, header.length);

		if (header.process == ALCOVE_MAIN_PROCESS && payload.length == header.length &&
		    (header.type == ALCOVE_REPORT_ENDED || header.type == ALCOVE_REPORT_FAILED))
			return input_u32(&payload);
	}
	return -1;
}

static void check_record(struct vmm_exit record)
{
	if (record.reason == VMM_REASON_PANIC || record.reason == VMM_REASON_BOOT_FAILED)
		REQUIRE(record.code == ALCOVE_CODE_FAILED &&
			session.has_started == (record.reason == VMM_REASON_PANIC));
	else if (session.asked_reason ||
		 (zone.machine.shortage.is_ending && !session.is_init_ready))
		REQUIRE(record.code == ALCOVE_CODE_KILLED);
	else if (record.reason == VMM_REASON_DESTROYED)
		REQUIRE(reported_code() < 0);
	else
		REQUIRE((record.code == reported_code() ||
			 strstr(record.text, ALCOVE_UNFLUSHED_TEXT)) &&
			record.reason != VMM_REASON_TIMEOUT &&
			record.reason != VMM_REASON_HOST_MEMORY);
}

static _Noreturn void run_session(struct input *input)
{
	fake_agent_open(&session);
	reports_open(&session);
	/* The first process is the main one, however it is asked for. */
	fake_agent_request(&session, (struct vmm_request){.verb = VMM_EXEC});
	send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_REQUEST, NULL, 0);
	for (int steps = 0; steps < MAX_STEPS && input->length; steps++)
		take_step(input);
	ending_fail(&session, &(struct error){.message = "the input has run out"});
}

FUZZ(input)
{
	struct vcpus vcpus = {.machine = &zone.machine};
	jmp_buf ended;

	fake_zone_setup(NULL);
	fake_vsock_open();
	session = (struct session){.machine = &zone.machine, .vcpus = &vcpus};
	on_exit_call = &ended;
	if (!setjmp(ended))
		run_session(input);
	on_exit_call = NULL;
	check_record(fake_agent_close(&session));
	byte_queue_clear(&session.reports);
	byte_queue_clear(&session.held_orders);
	byte_queue_clear(&session.question);
	byte_queue_clear(&said);
	fake_zone_teardown(NULL);
}
