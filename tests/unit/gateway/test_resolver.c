/* The relay to Docker's name server, between a scripted zone and a server on loopback. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "base/scope.h"
#include "base/watch.h"
#include "gateway/resolver/lookups.h"
#include "protocol/resolver.h"

#define BYTES(text) (text), sizeof(text) - 1
#define PATIENCE_MS 10000

/* clang-format off */
#define QUESTION "\2Db\0" "\0\1\0\1"
#define HEAD(flags, more) "\x12\x34" flags "\0\1\0\0\0\0\0" more
#define PLAIN HEAD("\1\0", "\0") QUESTION
/* clang-format on */

static int zone, datagrams, listener;
static struct sockaddr_in relay;

/* Lets the relay work until that descriptor is readable. */
static int await(int fd)
{
	struct watch_batch batch;

	for (int i = 0; i < PATIENCE_MS && !watch_await(fd, EPOLLIN, 0); i++) {
		watch_wait(&batch, 1);
		watch_dispatch(&batch);
	}
	assert_true(watch_await(fd, EPOLLIN, 0));
	return fd;
}

static void ask(uint64_t asker, bool is_stream, const char *query, size_t length)
{
	struct alcove_lookup lookup = {asker, is_stream, .length = (uint32_t)length};

	memcpy(lookup.query, query, length);
	assert_int_equal(send(zone, &lookup, sizeof(lookup), 0), sizeof(lookup));
}

static void assert_heard(int fd, const char *wanted, size_t length)
{
	char bytes[1024];

	assert_int_equal(recvfrom(await(fd), bytes, sizeof(bytes), 0, (struct sockaddr *)&relay,
				  &(socklen_t){sizeof(relay)}),
			 length);
	assert_memory_equal(bytes, wanted, length);
}

#define ASSERT_ANSWER(asker, message) assert_heard(zone, BYTES(asker "\0\0\0\0\0\0\0" message))

static void answer(const char *text)
{
	sendto(datagrams, text, strlen(text), 0, (struct sockaddr *)&relay, sizeof(relay));
}

static void only_the_question_reaches_the_server(void **state)
{
	(void)state;
	ask(1, false,
	    BYTES(HEAD("\x05\x7f", "\2") QUESTION "\0\0\x29\x10\0\0\0\x80\0\0\4evil"
						  "more"));
	assert_heard(datagrams, BYTES(HEAD("\1\0", "\1") QUESTION "\0\0\x29\x04\xd0\0\0\0\0\0\0"));
	answer("as it is");
	ASSERT_ANSWER("\1", "as it is");
}

static void what_is_no_plain_question_never_reaches_it(void **state)
{
	struct alcove_lookup overlong = {1, false, ALCOVE_LOOKUP_BYTES + 1, PLAIN};

	(void)state;
	send(zone, &overlong, sizeof(overlong), 0);
	send(zone, "short", 5, 0);
	ask(1, false, BYTES(HEAD("\1\0", "\0") "\xc0\x0c\0\1\0\1"));
	ask(2, false, BYTES(HEAD("\1\0", "\0") "\2\n;\0\0\1\0\1"));
	ASSERT_ANSWER("\2", HEAD("\x81\x83", "\0") "\2\n;\0\0\1\0\1");
	ask(3, false, BYTES(HEAD("\1\0", "\0") "\2db\0\0\x10\0\3"));
	ASSERT_ANSWER("\3", HEAD("\x81\x84", "\0") "\2db\0\0\x10\0\3");
	ask(4, false, BYTES(PLAIN));
	assert_heard(datagrams, BYTES(PLAIN));
	answer("first");
	ASSERT_ANSWER("\4", "first");
}

static void a_stream_is_framed_and_may_come_in_pieces_or_break_off(void **state)
{
	struct watch_batch batch;

	(void)state;
	for (int is_whole = 0; is_whole < 2; is_whole++) {
		ask(5, true, BYTES(PLAIN));

		scoped_fd int server = accept(await(listener), NULL, NULL);

		assert_heard(server, BYTES("\0\x14" PLAIN));
		for (int i = 0; i < 5 + is_whole; i++) {
			send(server, &"\0\4long"[i], 1, 0);
			watch_wait(&batch, PATIENCE_MS);
			watch_dispatch(&batch);
		}
		scope_close(&server);
		if (is_whole)
			ASSERT_ANSWER("\5", "long");
		else
			ASSERT_ANSWER("\5", HEAD("\x81\x82", "\0") QUESTION);
	}
}

static void the_oldest_of_too_many_fails(void **state)
{
	(void)state;
	for (int i = 0; i <= LOOKUPS_MAX; i++) {
		assert_false(watch_await(zone, EPOLLIN, 0));
		ask(i ? 7 : 6, false, BYTES(PLAIN));
		assert_heard(datagrams, BYTES(PLAIN));
	}
	ASSERT_ANSWER("\6", HEAD("\x81\x82", "\0") QUESTION);
	answer("last");
	ASSERT_ANSWER("\7", "last");
}

static void it_ends_with_its_link(void **state)
{
	struct watch_batch batch;

	(void)state;
	assert_true(lookups_go_on());
	close(zone);
	watch_wait(&batch, PATIENCE_MS);
	watch_dispatch(&batch);
	assert_false(lookups_go_on());
}

static int open_relay(void **state)
{
	struct sockaddr_in server = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	struct sockaddr *address = (struct sockaddr *)&server;
	int link[2];

	(void)state;
	datagrams = socket(AF_INET, SOCK_DGRAM, 0);
	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (watch_setup() || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link) ||
	    bind(listener, address, sizeof(server)) || listen(listener, 1) ||
	    getsockname(listener, address, &(socklen_t){sizeof(server)}) ||
	    bind(datagrams, address, sizeof(server)))
		return -1;
	zone = link[0];
	lookups_open(link[1], server);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_question_reaches_the_server),
		cmocka_unit_test(what_is_no_plain_question_never_reaches_it),
		cmocka_unit_test(a_stream_is_framed_and_may_come_in_pieces_or_break_off),
		cmocka_unit_test(the_oldest_of_too_many_fails),
		cmocka_unit_test(it_ends_with_its_link),
	};

	return cmocka_run_group_tests(tests, open_relay, NULL);
}
