/* The helpers of fake_host.h. Each is a process of its own, so a failed check only ends it. */
#include "fake_host.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd_passing.h"
#include "protocol/vmm_start.h"

#define ORPHAN_SECONDS 300

static const char *behaviour;
static struct vmm_settings settings;
static enum vmm_state state = VMM_STATE_RUNNING;
static uint32_t held_signal;

static bool is(const char *word)
{
	return !strcmp(behaviour, word);
}

static void answer(int client, int failure)
{
	struct vmm_reply reply = {VMM_PROTOCOL_VERSION, (uint32_t)failure, state, .process = 2,
				  .text = "the fake VMM refuses"};

	send(client, &reply, sizeof(reply), MSG_NOSIGNAL);
	close(client);
}

static _Noreturn void end(enum vmm_reason reason, uint32_t code, const char *text)
{
	struct vmm_exit record = {VMM_PROTOCOL_VERSION, reason, code, 0, clock_realtime_ns(), ""};

	(void)snprintf(record.text, sizeof(record.text), "%s", text);
	_exit(!(settings.flags & VMM_UNRECORDED) &&
	      pwrite(VMM_FD_EXIT, &record, sizeof(record), 0) < 0);
}

static void switch_state(int client, enum vmm_verb verb)
{
	bool refuses = is(verb == VMM_PAUSE ? "stubborn" : "frozen");

	if (!refuses)
		state = verb == VMM_PAUSE ? VMM_STATE_PAUSED : VMM_STATE_RUNNING;
	answer(client, refuses ? EIO : 0);
}

/* Descriptors that come with a request stay open, as a zone's link must. */
static void serve(int client)
{
	static int waiting = -1;
	struct vmm_request request = {0};
	int fds[2];

	poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, -1);
	fd_passing_receive(client, &request, sizeof(request), fds, 2);

	bool is_switch = request.verb == VMM_PAUSE || request.verb == VMM_UNPAUSE;

	if (is_switch && is("hesitant"))
		waiting = client;
	else if (is_switch)
		switch_state(client, request.verb);
	else
		answer(client, 0);
	if (request.verb == VMM_STATUS && waiting >= 0)
		switch_state(take_fd(&waiting),
			     state == VMM_STATE_PAUSED ? VMM_UNPAUSE : VMM_PAUSE);
	if (request.verb == VMM_END)
		end(request.reason ?: VMM_REASON_SIGNAL, ALCOVE_CODE_KILLED,
		    is("unflushed") ? VMM_CUT_SHORT_TEXT : "");
	if (request.verb == VMM_SIGNAL && !is("deaf"))
		held_signal = request.signal;
	if (held_signal && state == VMM_STATE_RUNNING)
		end(VMM_REASON_SIGNAL, 128 + held_signal,
		    is("unflushed") ? VMM_CUT_SHORT_TEXT : "");
}

static _Noreturn void be_vmm(void)
{
	static char bytes[1 << 16];
	struct spec spec = {bytes, (size_t)pread(VMM_FD_SPEC, bytes, sizeof(bytes), 0), false};
	size_t position = 0;

	behaviour = spec_next_of(&spec, &position, ALCOVE_SPEC_ARG) ?: "sleep";
	if (pread(VMM_FD_SETTINGS, &settings, sizeof(settings), 0) != sizeof(settings))
		_exit(1);
	/* A zone with an identity waits for its first. */
	if (is("unbootable") ||
	    (settings.has_identity && recv(VMM_FD_IDENTITY, &(char){0}, 1, 0) < 1)) {
		answer(VMM_FD_ANSWER, EIO);
		end(VMM_REASON_BOOT_FAILED, ALCOVE_CODE_FAILED, "the fake kernel does not boot");
	}
	answer(VMM_FD_ANSWER, 0);
	if (!settings.has_listener)
		_exit(0);
	if (is("exit"))
		end(VMM_REASON_EXITED,
		    (uint32_t)strtoul(spec_find(&spec, ALCOVE_SPEC_ARG), NULL, 10), "");
	for (;;) {
		poll(&(struct pollfd){.fd = VMM_FD_LISTENER, .events = POLLIN}, 1, -1);
		serve(accept(VMM_FD_LISTENER, NULL, NULL));
	}
}

/* It lasts as long as its link, and keeps each client waiting. */
static _Noreturn void be_gateway(void)
{
	struct pollfd wanted[] = {{.fd = GATEWAY_FD_LINK}, {GATEWAY_FD_CONTROL, POLLIN, 0}};

	while (poll(wanted, 2, -1) > 0 && !wanted[0].revents)
		if (accept(GATEWAY_FD_CONTROL, NULL, NULL) < 0)
			break;
	_exit(0);
}

void fake_helper_run(char **arguments)
{
	const char *name = basename(arguments[0]);

	if (strncmp(name, "alcove-", strlen("alcove-")) != 0)
		return;
	alarm(ORPHAN_SECONDS);
	if (!strcmp(name, "alcove-vmm"))
		be_vmm();
	if (!strncmp(name, "alcove-gateway", strlen("alcove-gateway")))
		be_gateway();
	/* alcove-image --store FOLDER resolve NAME. The name is the path of its disk. */
	if (!strcmp(name, "alcove-image"))
		dprintf(STDOUT_FILENO, "{\"digest\":\"sha256:1\",\"disk\":\"%s\"}", arguments[4]);
	_exit(0);
}
