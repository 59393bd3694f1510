#include "oci/usage_watch.h"

#include <alcove/driver.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "oci/agent.h"

/* Each look wakes the zone. The kubelet reads a cgroup every ten seconds at most. */
#define INTERVAL_SECONDS 5
/* The count is the zone's word. */
#define MAX_KILLS_AT_ONCE 16

static int device = -1;
static _Atomic int64_t shown_kills;

void usage_watch_open(void)
{
	device = open(ALCOVE_DEVICE_PATH, O_RDWR | O_CLOEXEC);
}

static void show_kills(int64_t kills)
{
	for (int i = 0; i < MAX_KILLS_AT_ONCE && shown_kills < kills; i++, shown_kills++)
		ioctl(device, ALCOVE_IOCTL_NOTE_OOM_KILL);
}

void *usage_watch_run(void *target)
{
	for (;;) {
		scoped_answer struct answer answer = ANSWER_NONE;
		struct error ignored;

		sleep(INTERVAL_SECONDS);
		if (agent_call("container.usage", target, -1, &answer, &ignored))
			continue;
		ioctl(device, ALCOVE_IOCTL_CHARGE, json_integer(answer.result, "memory_bytes", 0));
		show_kills(json_integer(answer.result, "oom_kills", 0));
	}
	return NULL;
}

void usage_watch_end_by_oom_kill(void)
{
	show_kills(shown_kills + 1);
}
