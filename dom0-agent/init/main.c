/* alcove-init: PID 1 of every zone. It runs containers on the VMM's orders (<alcove/init.h>). */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/watch.h"
#include "init/carry_on.h"
#include "init/channel.h"
#include "init/container/cgroup.h"
#include "init/drowse.h"
#include "init/first_pages.h"
#include "init/identity/grpc.h"
#include "init/identity/identity.h"
#include "init/identity/workload_api.h"
#include "init/network.h"
#include "init/process.h"
#include "init/programs.h"
#include "init/resolver.h"
#include "init/storage/run_folder.h"
#include "init/storage/storage.h"
#include "init/system.h"
#include "init/trust/trust.h"
#include "protocol/message.h"
#include "protocol/spec.h"

static int apply(const struct container *container, const struct spec *spec, struct error *error)
{
	const char *signal_number = spec_find(spec, ALCOVE_SPEC_SIGNAL_ALL);

	if (cgroup_write_files(container->cgroup, spec, error) < 0 ||
	    (spec_find(spec, ALCOVE_SPEC_NETLINK) && network_take_over(spec, error) < 0) ||
	    (spec_find(spec, ALCOVE_SPEC_RESOLVER) && resolver_open(error) < 0))
		return -1;
	if (signal_number)
		cgroup_signal(container->cgroup, (int)strtol(signal_number, NULL, 10));
	return spec_find(spec, ALCOVE_SPEC_RELEASE) ? process_release(container->number, error) : 0;
}

/* Reports the outcome itself. */
static void adjust_container(uint32_t number, const struct spec *spec)
{
	struct alcove_adjusted outcome = {0};
	struct error error;
	const struct container *container = container_find(number, &error);

	if (!container || apply(container, spec, &error) < 0)
		memcpy(outcome.failure, error.message,
		       strnlen(error.message, sizeof(outcome.failure) - 1));
	else if (!spec->length)
		outcome.usage = cgroup_usage(container->cgroup);
	channel_report(ALCOVE_REPORT_ADJUSTED, 0, &outcome, sizeof(outcome));
}

static int child_signals = -1;

/* The kernel then panics, and the console log has both messages. */
static _Noreturn void give_up(const struct error *error)
{
	errx(EXIT_FAILURE, "%s", error->message);
}

static void create(uint32_t number, struct spec spec)
{
	bool is_rehearsal = spec_find(&spec, ALCOVE_SPEC_REHEARSE);
	struct error error;

	if (number == ALCOVE_MAIN_PROCESS && !identity_is_present())
		workload_api_withdraw();
	if (is_rehearsal)
		first_pages_open_stand_in();
	if (number == ALCOVE_MAIN_PROCESS)
		programs_choose(spec_find(&spec, ALCOVE_SPEC_REPORT_PROGRAMS));

	struct container *container = container_create(number, spec, &error);

	if (container)
		process_start(container, number, &container->spec);
	else
		process_report_failure(number, &error);
	if (is_rehearsal) {
		process_await_start(number);
		drowse_rehearse();
	}
}

static void exec(uint32_t number, const struct spec *spec)
{
	const char *named = spec_find(spec, ALCOVE_SPEC_CONTAINER);
	struct error error;
	struct container *container =
		container_find(named ? strtoul(named, NULL, 10) : ALCOVE_MAIN_PROCESS, &error);

	if (!container) {
		process_report_failure(number, &error);
		return;
	}
	/* Before that, the container's root is still init's own. */
	process_await_start(container->number);
	process_start(container, number, spec);
}

static void report_ready(void)
{
	struct alcove_ready ready = {ALCOVE_INIT_VERSION, ALCOVE_READY_DROWSES};

	channel_report(ALCOVE_REPORT_READY, 0, &ready, sizeof(ready));
}

static void report_usage(void)
{
	struct error ignored;
	const struct container *first = container_find(ALCOVE_MAIN_PROCESS, &ignored);
	struct alcove_usage usage = cgroup_usage(first ? first->cgroup : -1);

	channel_report(ALCOVE_REPORT_USAGE, 0, &usage, sizeof(usage));
}

static void report_clock(int64_t step_ns)
{
	/* What was issued by the old time may have expired by the new. */
	if (step_ns) {
		system_step_clock(step_ns);
		identity_renew();
	}
	channel_report(ALCOVE_REPORT_CLOCK, 0, &(uint64_t){clock_realtime_ns()}, sizeof(uint64_t));
}

static void prepare_image(const struct spec *spec)
{
	struct error error;

	if (first_pages_prepare(spec, &error) < 0 || trust_prepare_layer(STORAGE_IMAGE, &error) < 0)
		give_up(&error);
	report_ready();
}

static void wake(const struct alcove_wake *order)
{
	struct error error;

	if (system_wake(order, &error) < 0)
		give_up(&error);
	/* Nothing was renewed during a pause. */
	identity_renew();
}

static void take_identity(const struct spec *fields)
{
	struct error error;

	if (identity_is_present())
		identity_take_answer(fields);
	else if (identity_install(fields, &error) < 0)
		give_up(&error);
}

/* The VMM is trusted: it can read and write all of the zone's memory anyway. */
static void obey(void *owner, uint32_t events)
{
	struct alcove_init_header order;
	scoped_memory void *payload = channel_receive(&order);
	struct spec spec = {.bytes = payload, .length = order.length};
	union {
		struct alcove_wake wake;
		struct alcove_window window;
		int signal_number;
		uint32_t flags;
		int64_t step_ns;
	} fixed;
	struct error error;

	(void)owner;
	(void)events;
	message_take(&fixed, sizeof(fixed), 0, payload, order.length);
	switch (order.type) {
	case ALCOVE_ORDER_WAKE:
		wake(&fixed.wake);
		break;
	case ALCOVE_ORDER_PREPARE:
		trust_take_roots(&spec);
		prepare_image(&spec);
		break;
	case ALCOVE_ORDER_DROWSE:
		drowse_consider();
		break;
	case ALCOVE_ORDER_CREATE:
		payload = NULL;
		trust_take_roots(&spec);
		create(order.process, spec);
		break;
	case ALCOVE_ORDER_EXEC:
		exec(order.process, &spec);
		break;
	case ALCOVE_ORDER_ADJUST:
		adjust_container(order.process, &spec);
		break;
	case ALCOVE_ORDER_SIGNAL:
		process_signal(order.process, fixed.signal_number);
		break;
	case ALCOVE_ORDER_RESIZE:
		process_resize(order.process, &fixed.window);
		break;
	case ALCOVE_ORDER_USAGE:
		report_usage();
		break;
	case ALCOVE_ORDER_END:
		processes_kill(fixed.flags & ALCOVE_END_DISPOSABLE);
		break;
	case ALCOVE_ORDER_TRIM:
		system_trim();
		break;
	case ALCOVE_ORDER_CLOCK:
		report_clock(fixed.step_ns);
		break;
	case ALCOVE_ORDER_IDENTITY:
		take_identity(&spec);
		break;
	case ALCOVE_ORDER_RENEW:
		identity_renew();
		break;
	case ALCOVE_ORDER_HOLD:
		/* Or each copy would report them as its own. */
		programs_report();
		carry_on_hold();
		break;
	case ALCOVE_ORDER_GO_ON:
		if (carry_on(payload, order.length, &error) < 0)
			give_up(&error);
		break;
	case ALCOVE_ORDER_ANSWER:
		resolver_take_answer(payload, order.length);
		break;
	default:
		errx(EXIT_FAILURE, "order %u is unknown", order.type);
	}
}

static void reap(void *owner, uint32_t events)
{
	struct signalfd_siginfo signal_info;

	(void)owner;
	(void)events;
	if (read(child_signals, &signal_info, sizeof(signal_info)) > 0)
		processes_reap();
}

static int prepare_process(struct error *error)
{
	sigset_t signals;

	umask(0);
	(void)signal(SIGPIPE, SIG_IGN);
	/* Not preempting a writer lets its output gather, and each packet costs an exit. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	child_signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (child_signals < 0 || watch_setup() < 0)
		return error_from_errno(error, "cannot watch for events");
	watch_set(child_signals, EPOLLIN, reap, NULL);
	return 0;
}

static int announce(struct error *error)
{
	int control = channel_open(error);
	struct utsname kernel;

	if (control < 0)
		return -1;
	watch_set(control, EPOLLIN, obey, NULL);
	uname(&kernel);
	dprintf(STDOUT_FILENO, "alcove-init: Linux %s is ready after %u ms\n", kernel.release,
		(unsigned int)clock_monotonic_ms());
	report_ready();
	return 0;
}

int main(void)
{
	struct watch_batch batch;
	struct error error;

	if (!strcmp(program_invocation_name, FIRST_PAGES_STAND_IN))
		return first_pages_stand_in();
	program_invocation_short_name = "alcove-init";
	if (getpid() != 1)
		errx(EXIT_FAILURE, "this runs only as the first process of a zone");
	if (prepare_process(&error) < 0 || programs_prepare(&error) < 0 ||
	    system_prepare(&error) < 0 || storage_prepare(&error) < 0 ||
	    run_folder_prepare(&error) < 0 || identity_prepare(grpc_refresh_streams, &error) < 0 ||
	    workload_api_prepare(&error) < 0 || containers_prepare(&error) < 0 ||
	    announce(&error) < 0)
		give_up(&error);
	for (;;) {
		watch_wait(&batch, processes_settle());
		watch_dispatch(&batch);
	}
}
