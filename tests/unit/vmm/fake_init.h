/* A session, between a scripted init on one side and the agent's own library on the other. */
#ifndef ALCOVE_TESTS_FAKE_INIT_H
#define ALCOVE_TESTS_FAKE_INIT_H

#include "base/watch.h"
#include "fake_zone.h"
#include "vmm/session/ending.h"
#include "vmm/session/loop.h"
#include "vmm/session/process.h"

#define MAIN ALCOVE_MAIN_PROCESS
#define STDOUT_PORT ALCOVE_INIT_STREAM_PORT(MAIN, 1)
#define SESSION_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

/* Runs a statement that must end the session. */
#define ASSERT_ENDS(statement, wanted_reason, wanted_code)                                         \
	do {                                                                                       \
		if (!setjmp(exited)) {                                                             \
			statement;                                                                 \
			fail_msg("the session went on");                                           \
		}                                                                                  \
		assert_true(vmm_read_exit(folder, &record));                                       \
		assert_int_equal(record.reason, wanted_reason);                                    \
		assert_int_equal(record.code, wanted_code);                                        \
	} while (0)

extern struct session session;
extern struct vmm_exit record;
extern struct vmm_reply reply;
extern struct stream_frame frame;
extern int folder;
extern int launch_answer;
extern jmp_buf exited;
extern atomic_int syncs;

int setup(void **state);
int teardown(void **state);
void run_main_loop(void);
void send_packet(uint32_t port, uint16_t operation, const void *bytes, uint32_t length);
void connect_port(uint32_t port);

/* In two packets, as a stream may cut it. */
void report(uint32_t type, uint32_t process, const void *payload, uint32_t length);

void report_ending(uint32_t process, uint32_t code, uint32_t flags);

/* Takes the order at the front of the bytes, and returns what follows it. */
const char *assert_order(const void *bytes, uint32_t type, uint32_t process);

void boot(void);
int ask(struct vmm_request request, int stream, const struct spec *spec);
int open_client(enum vmm_verb verb, uint32_t flags);

/* Reads to the exit, which goes in record. Returns the bytes of output. */
size_t read_to_exit(int client);

#endif
