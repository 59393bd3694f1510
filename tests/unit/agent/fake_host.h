/*
 * A host on which the agent's real core runs natively, in a folder of its own. The hypervisor and
 * the cgroups are faked at link time. The helpers are real processes: this very program, under
 * their names. A fake VMM does as the first word of its zone's command says:
 *
 *	exit CODE   ends by itself
 *	sleep       runs until a signal or an end
 *	deaf        the same, but takes no signal
 *	unflushed   says of any end that its flush was cut short
 *	unbootable  fails to boot
 *	stubborn    refuses to pause
 *	frozen      refuses to resume
 *	hesitant    answers a pause or a resumption only once its status has been asked
 */
#ifndef ALCOVE_TESTS_AGENT_FAKE_HOST_H
#define ALCOVE_TESTS_AGENT_FAKE_HOST_H

#include "agent/zone/zone.h"
#include "check.h"

/* Waits for a condition, and fails the test if it takes half a minute. */
#define await(condition)                                                                           \
	for (int looks = 0; !(condition); looks++)                                                 \
	fake_host_pause(looks, #condition)

struct fake_host {
	const char *_Atomic failing; /* the name of a faked call that is to fail, or NULL */
	atomic_bool is_full;
	atomic_int dedicated_zones, gateways_started, gateway_pid;
	_Atomic double cpu_limit; /* the latest */
};

extern struct fake_host fake_host;

/* Never returns if the program was started as a helper. */
void fake_helper_run(char **arguments);

/* Makes the host, and starts the agent's core on it. With a folder, it takes up that one's host. */
void fake_host_open(const char *folder);
void fake_host_remove(void);

/* Of a name in the host's folder; to be freed. */
char *fake_host_path(const char *name);

/* A socket that listens on loopback, and its port. */
int fake_host_listen(int *port);

void fake_host_pause(int looks, const char *condition);

/* The types of the events since the last call, with a space after each. NULL takes any. */
void assert_events(const char *expected);

/*
 * Notes the descriptors that are open. The next waits until the agent holds no more, nor any run,
 * and so is called with no zone locked.
 */
void fake_host_note_idle(void);
void assert_nothing_is_held(void);

#endif
