/* The two ends of one connection through the stack: a simple zone, and a broker with its socket. */
#ifndef ALCOVE_TESTS_TCP_ENDS_H
#define ALCOVE_TESTS_TCP_ENDS_H

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "checks.h"
#include "fake_link.h"

#define PORT 40000
/* Close enough to the end that the numbers wrap. */
#define FIRST_SEQUENCE (UINT32_MAX - 1000)
#define STREAM_BYTES (700 << 10)
#define TCP_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

extern struct broker_end {
	int sockets[2]; /* the stack's, of which the broker keeps this copy, and the far end's */
	uint32_t news;
	bool has_syn;
	size_t malformed;
	struct byte_queue rest;
} broker;

/* Counted from the first byte of each stream. A FIN is one more. */
extern struct zone_end {
	uint32_t peers_first;
	size_t sent, acknowledged, received;
	size_t window, peers_window;
	bool has_heard_fin;
} zone;

/* What the zone sends, and what the far end does. */
extern uint8_t upwards[STREAM_BYTES], downwards[STREAM_BYTES];

int fill_streams(void **state);
int set_up(void **state);
int tear_down(void **state);

/* As the broker. */
void make_sockets(bool is_tcp);
void hear_stack(void);
void order(enum wire_kind kind, const int *fds, size_t count);

/* As the zone. */
struct fake_segment segment_at(size_t offset, size_t length, uint8_t flags);
void say(size_t length, uint8_t flags);
void say_syn(uint8_t flags, uint16_t max_bytes);
struct fake_segment expect(uint8_t flags);

void open_connection(bool is_tcp, uint16_t max_bytes);
void tick(int count);

#endif
