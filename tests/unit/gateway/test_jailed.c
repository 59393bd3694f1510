/*
 * c-ares and OpenSSL at work in the broker's real jail, since each version makes other calls. The
 * test has a network, a host name and a /run of its own, and is the name server there.
 */
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "../vmm/checks.h"
#include "base/array.h"
#include "base/jail.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/broker/confine.h"
#include "gateway/broker/upstream.h"
#include "gateway/interceptor/certificates.h"

#define UID 1234567
#define HOST_NAME "dom0.inside.test"
#define ROOTS "/run/roots.pem"
#define HEADER_BYTES 12
#define TRUNCATED 0x02

static int datagrams, listener;
static unsigned int address_queries, completed_queries, stream_queries;

static void write_file(const char *path, const char *text)
{
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static int bind_name_server(int type)
{
	struct sockaddr_in address = {AF_INET, htons(DNS_PORT), {htonl(INADDR_LOOPBACK)}, {0}};
	int fd = socket(AF_INET, type, 0);

	assert_int_equal(bind(fd, &address, sizeof(address)), 0);
	return fd;
}

static void enter_own_host(void)
{
	skip_unless_root("make a jail");
	address_queries = completed_queries = stream_queries = 0;
	umask(022);
	assert_int_equal(unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS), 0);
	assert_int_equal(sethostname(HOST_NAME, strlen(HOST_NAME)), 0);
	assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	assert_int_equal(mount("test", "/run", "tmpfs", 0, NULL), 0);
	assert_int_equal(mkdir("/run/alcove", 0755) || mkdir(GATEWAY_ETC_FOLDER, 0755), 0);
	write_file(GATEWAY_ETC_FOLDER "/hosts", "192.0.2.7 listed.test\n");
	write_file(GATEWAY_ETC_FOLDER "/resolv.conf", "nameserver 127.0.0.1\n");

	scoped_fd int any = socket(AF_INET, SOCK_DGRAM, 0);

	assert_int_equal(
		ioctl(any, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}),
		0);
	datagrams = bind_name_server(SOCK_DGRAM);
	listener = bind_name_server(SOCK_STREAM);
	assert_int_equal(listen(listener, 4), 0);
}

/* In place. Only a.test exists, and its text is too long for a datagram. */
static size_t answer(uint8_t *message, bool is_stream)
{
	static const uint8_t address[] = {0xc0, 12, 0, 1, 0, 1, 0, 0, 1, 0, 0, 4, 192, 0, 2, 1};
	const char *name = (const char *)message + HEADER_BYTES;
	size_t length = HEADER_BYTES + strlen(name) + 5;
	uint8_t type = message[length - 3];
	bool exists = !strcasecmp(name, "\1a\4test");

	completed_queries += !!strcasestr(name, "inside");
	message[2] |= 0x80 | (type == ns_t_txt && !is_stream ? TRUNCATED : 0);
	message[3] = exists ? ns_r_noerror : ns_r_nxdomain;
	memset(message + 6, 0, 6);
	if (!exists || type != ns_t_a)
		return length;
	address_queries++;
	message[7] = 1;
	memcpy(message + length, address, sizeof(address));
	return length + sizeof(address);
}

static void serve_datagram(void)
{
	uint8_t message[512] = {0};
	struct sockaddr_in from;
	socklen_t from_bytes = sizeof(from);

	assert_true(recvfrom(datagrams, message, 256, 0, &from, &from_bytes) > HEADER_BYTES);
	assert_true(sendto(datagrams, message, answer(message, false), 0, &from, from_bytes) > 0);
}

static void serve_stream(void)
{
	scoped_fd int client = accept(listener, NULL, NULL);
	uint8_t framed[512] = {0};

	assert_int_equal(recv(client, framed, 2, MSG_WAITALL), 2);
	assert_int_equal(recv(client, framed + 2, framed[1], MSG_WAITALL), framed[1]);
	framed[1] = (uint8_t)answer(framed + 2, true);
	assert_true(send(client, framed, 2 + framed[1], 0) > 0);
	stream_queries++;
}

static void say(const char *text)
{
	(void)!writev(STDERR_FILENO, &(struct iovec){(void *)text, strlen(text)}, 1);
}

/* What is done before the jail, and what must succeed in it. */
static void assert_works_in_jail(int (*prepare)(struct error *error), bool (*work)(void))
{
	struct error error;
	pid_t pid = fork();
	int status;

	if (!pid) {
		jail_name_refusals(say);
		/* Not _exit(), around which the sanitizer makes calls of its own. */
		syscall(SYS_exit_group, prepare(&error) || confine_broker(UID, &error) || !work());
	}
	while (!waitpid(pid, &status, WNOHANG)) {
		struct pollfd servers[] = {{datagrams, POLLIN, 0}, {listener, POLLIN, 0}};

		poll(servers, ARRAY_LENGTH(servers), 10);
		if (servers[0].revents)
			serve_datagram();
		if (servers[1].revents)
			serve_stream();
	}
	close(datagrams);
	close(listener);
	assert_int_equal(status, 0);
}

static int prepare_lookups(struct error *error)
{
	return watch_setup() || upstream_open(error);
}

struct outcome {
	bool is_known, is_found;
};

static void hear_addresses(void *owner, int status, int timeouts, struct ares_addrinfo *found)
{
	(void)timeouts;
	*(struct outcome *)owner = (struct outcome){true, status == ARES_SUCCESS && found->nodes};
	if (found)
		ares_freeaddrinfo(found);
}

static void hear_records(void *owner, const uint8_t *message, size_t length)
{
	*(struct outcome *)owner = (struct outcome){true, length && !(message[2] & TRUNCATED)};
}

static bool await(const struct outcome *outcome)
{
	for (int wait_ms; wait_ms = upstream_tick(), !outcome->is_known;) {
		struct watch_batch batch;

		watch_wait(&batch, wait_ms);
		watch_dispatch(&batch);
	}
	return outcome->is_found;
}

static bool finds(const char *name)
{
	struct outcome outcome = {0};

	upstream_find_addresses(name, hear_addresses, &outcome);
	return await(&outcome);
}

static bool find_in_each_way(void)
{
	struct outcome outcome = {0};

	upstream_find_records("a.test", ns_t_txt, hear_records, &outcome);
	return await(&outcome) && finds("listed.test") && finds("a.test");
}

TEST(names_are_found_in_the_hosts_file_and_over_udp_and_tcp)
{
	enter_own_host();
	assert_works_in_jail(prepare_lookups, find_in_each_way);
	assert_int_equal(address_queries, 1);
	assert_int_equal(stream_queries, 1);
}

static bool miss_names(void)
{
	return !finds("missing") && !finds("missing.test");
}

TEST(the_hosts_own_domain_completes_no_name)
{
	enter_own_host();
	assert_works_in_jail(prepare_lookups, miss_names);
	assert_int_equal(completed_queries, 0);
}

static bool find_twice(void)
{
	unsigned int found = finds("a.test");

	return found + finds("a.test") == 2;
}

TEST(the_library_keeps_no_answer)
{
	enter_own_host();
	assert_works_in_jail(prepare_lookups, find_twice);
	assert_int_equal(address_queries, 2);
}

static struct gateway_ca ca;
static SSL_CTX *server_context, *client_context;

static void read_file(const char *path, char text[GATEWAY_PEM_BYTES])
{
	scoped_fd int fd = open(path, O_RDONLY);

	assert_in_range(read(fd, text, GATEWAY_PEM_BYTES), 1, GATEWAY_PEM_BYTES - 1);
}

static int prepare_tls(struct error *error)
{
	server_context = SSL_CTX_new(TLS_server_method());
	client_context = SSL_CTX_new(TLS_client_method());
	certificates_load_roots(client_context, ROOTS);
	return certificates_setup(&ca, error);
}

static bool shake_hands_at(int version)
{
	SSL *server = SSL_new(server_context), *client = SSL_new(client_context);
	BIO *server_end, *client_end;
	char byte = 0;

	if (!BIO_new_bio_pair(&server_end, 0, &client_end, 0) ||
	    !certificates_present(server, "a.test") || !SSL_set1_host(client, "a.test") ||
	    !SSL_set_max_proto_version(client, version))
		return false;
	SSL_set_bio(server, server_end, server_end);
	SSL_set_bio(client, client_end, client_end);
	for (int flight = 0; flight < 4; flight++) {
		SSL_connect(client);
		SSL_accept(server);
	}
	return SSL_write(client, "x", 1) == 1 && SSL_read(server, &byte, 1) == 1 && byte == 'x';
}

static bool shake_hands(void)
{
	return shake_hands_at(TLS1_3_VERSION) && shake_hands_at(TLS1_2_VERSION);
}

TEST(tls_is_spoken_at_both_ends)
{
	enter_own_host();
	assert_int_equal(system("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
				"-nodes -subj /CN=test -keyout /run/key.pem -out " ROOTS
				" 2>/dev/null"),
			 0);
	read_file(ROOTS, ca.certificate);
	read_file("/run/key.pem", ca.key);
	assert_works_in_jail(prepare_tls, shake_hands);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_found_in_the_hosts_file_and_over_udp_and_tcp),
		cmocka_unit_test(the_hosts_own_domain_completes_no_name),
		cmocka_unit_test(the_library_keeps_no_answer),
		cmocka_unit_test(tls_is_spoken_at_both_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
