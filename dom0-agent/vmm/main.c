/* alcove-vmm: one run of one zone. The agent starts it through vmm_launch() in protocol/vmm.h. */
#include <alcove/driver.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/jail.h"
#include "base/scope.h"
#include "base/watch.h"
#include "protocol/vmm_start.h"
#include "vmm/boot/boot.h"
#include "vmm/confine.h"
#include "vmm/mounts.h"
#include "vmm/session/client.h"
#include "vmm/session/control.h"
#include "vmm/session/ending.h"
#include "vmm/session/issuer.h"
#include "vmm/session/loop.h"
#include "vmm/session/orders.h"
#include "vmm/session/reports.h"
#include "vmm/session/rest.h"
#include "vmm/session/wall_clock.h"
#include "vmm/state/state.h"
#include "vmm/template.h"

#define CONSOLE_LOG_BYTES (512 << 10)

static struct machine machine;
static struct vcpus vcpus;
static struct session session;

static _Noreturn void fail(const struct error *error)
{
	/* NOLINTBEGIN(bugprone-signal-handler): see fail_on_bus_error() */
	pthread_mutex_lock(&machine.lock);
	ending_fail(&session, error);
	/* NOLINTEND(bugprone-signal-handler) */
}

/* Raised only by a touch of the zone's RAM or a vCPU's run, so never from inside malloc. */
static void fail_on_bus_error(int signal_number, siginfo_t *cause, void *context)
{
	/* Linux sends a plain signal for a page that it cannot take out of use itself. */
	bool is_hardware = cause->si_code == SI_KERNEL || cause->si_code == BUS_MCEERR_AR;

	(void)signal_number, (void)context;
	fail(&(struct error){.code = is_hardware ? EHWPOISON : EFAULT});
}

static void record_refusal(const char *text)
{
	ending_record_own_death(&session, text);
}

static void prepare_process(void)
{
	jail_name_refusals(record_refusal);
	(void)signal(SIGPIPE, SIG_IGN);
	sigaction(SIGBUS,
		  &(struct sigaction){.sa_sigaction = fail_on_bus_error, .sa_flags = SA_SIGINFO},
		  NULL);
	/* A second arena would take 64 MiB of address space, and read /proc to give it back. */
	mallopt(M_ARENA_MAX, 1);
}

static int open_logs(const struct vmm_settings *settings, struct error *error)
{
	static const int output_fds[] = {VMM_FD_OUTPUT_LOG, VMM_FD_OUTPUT_LOG + 1};
	static const int console_fds[] = {VMM_FD_CONSOLE_LOG, VMM_FD_CONSOLE_LOG + 1};
	static struct zone_log_writer output;
	static struct zone_log_writer console;

	if (settings->flags & VMM_UNRECORDED)
		return 0;
	if (zone_log_resume(&console, console_fds, CONSOLE_LOG_BYTES, error) < 0)
		return -1;
	machine.console.log = &console;
	if (settings->flags & VMM_UNLOGGED)
		return 0;
	if (zone_log_resume(&output, output_fds, settings->log_bytes, error) < 0)
		return -1;
	session.log = &output;
	return 0;
}

static int open_session(const struct vmm_settings *settings, struct error *error)
{
	uint64_t now = clock_monotonic_ms();

	session = (struct session){
		.machine = &machine,
		.vcpus = &vcpus,
		.exit_fd = settings->flags & VMM_UNRECORDED ? -1 : VMM_FD_EXIT,
		.deadline_ms = settings->timeout_ms ? now + settings->timeout_ms : 0,
		.is_log_durable = !(settings->flags & VMM_DISPOSABLE),
		.is_template =
			settings->origin == VMM_BOOT_TEMPLATE || (settings->flags & VMM_DERIVES),
		.is_restored = settings->origin >= VMM_FORK,
		.listener = VMM_FD_LISTENER,
		.launch_answer = VMM_FD_ANSWER,
	};
	if (watch_setup() < 0)
		return error_from_errno(error, "cannot make an epoll set");
	if (ending_heed_signals(&session, error) < 0)
		return -1;
	ending_await_boot(&session, settings->boot_timeout_ms);
	if (settings->has_spool && spool_open(&session.spool, VMM_FD_SPOOL, error) < 0)
		return -1;
	if (settings->has_listener)
		control_open(&session);
	reports_open(&session);
	if (session.is_template)
		return 0;
	if (wall_clock_open(&session, error) < 0)
		return -1;
	if (session.is_restored)
		return 0;

	struct process *first = process_start(&session, ALCOVE_ORDER_CREATE, VMM_FD_SPEC, error);

	if (!first)
		return -1;
	return settings->has_stream ? client_attach(first, VMM_FD_STREAM, settings->flags, error)
				    : 0;
}

static int map_zone(struct error *error)
{
	struct alcove_zone_info zone = {0};

	if (ioctl(VMM_FD_ZONE, ALCOVE_IOCTL_ZONE_INFO, &zone) < 0)
		return error_from_errno(error, "cannot ask about the zone");
	vcpus = (struct vcpus){.machine = &machine, .count = zone.vcpus, .fail = fail};
	machine.memory.bytes = zone.memory_bytes;
	machine.memory.base = mmap(NULL, guest_memory_end(&machine.memory), PROT_READ | PROT_WRITE,
				   MAP_SHARED, VMM_FD_ZONE, 0);
	if (machine.memory.base == MAP_FAILED)
		return error_from_errno(error, "cannot map the zone's memory");
	return 0;
}

static int boot_zone(struct error *error)
{
	struct boot boot = {&machine.memory, VMM_FD_ZONE, VMM_FD_KERNEL,
			    VMM_FD_INIT,     vcpus.count, machine_plugged_slots(&machine)};
	struct alcove_vcpu_start first;

	if (boot_load(&boot, &first, error) < 0)
		return -1;
	close(VMM_FD_KERNEL);
	close(VMM_FD_INIT);
	return vcpus_start(&vcpus, &first, error);
}

static int resume_copy(const struct vmm_settings *settings, struct error *error)
{
	if (session.is_template
		    ? template_derive(&session, VMM_FD_SNAPSHOT, VMM_FD_SPEC, error)
		    : template_restore(&session, VMM_FD_SNAPSHOT, settings->origin, error))
		return -1;
	close(VMM_FD_SNAPSHOT);
	console_note(&machine.console, "started as a copy of a template");
	return vcpus_start(&vcpus, NULL, error);
}

/* Whatever can be refused comes before the state is spent. */
static int go_on(const struct vmm_settings *settings, const struct spec *identity,
		 struct error *error)
{
	session.is_init_ready = true;
	if (state_load(&session, VMM_FD_SNAPSHOT, settings->origin, error) < 0 ||
	    orders_go_on(&session, VMM_FD_SPEC, identity, error) < 0 ||
	    (settings->has_stream && client_attach(process_find(&session, ALCOVE_MAIN_PROCESS),
						   VMM_FD_STREAM, settings->flags, error) < 0) ||
	    ((settings->flags & VMM_SUSPENSION) && state_spend(VMM_FD_SNAPSHOT, error) < 0))
		return -1;
	close(VMM_FD_SNAPSHOT);
	session.has_started = true;
	console_note(&machine.console, "goes on from a saved state");
	issuer_resume(&session);
	processes_pass_held_output(&session);
	if (state_resume(&session, error) < 0 || vcpus_start(&vcpus, NULL, error) < 0)
		return -1;
	session_answer_launch(&session, NULL);
	return 0;
}

static int add_disks(const struct vmm_settings *settings, struct error *error)
{
	enum block_mode mode = settings->flags & VMM_DISPOSABLE ? BLOCK_DISPOSABLE : BLOCK_DURABLE;
	int layers[DISK_MAX_LAYERS];

	for (size_t i = 0; i < DISK_MAX_LAYERS; i++)
		layers[i] = i < settings->lower_count ? VMM_FD_LOWER_LAYERS + (int)i : VMM_FD_DISK;
	return machine_add_disks(&machine, VMM_FD_IMAGE, layers, settings->lower_count + 1, mode,
				 error);
}

static int start_zone(const struct vmm_settings *settings, struct error *error)
{
	scoped_spec struct spec identity = {0};
	scoped_fd int spec_fd = VMM_FD_SPEC;

	close(VMM_FD_SETTINGS);
	if (add_disks(settings, error) < 0 || mounts_plug(&machine, settings, fail, error) < 0)
		return -1;
	/* As late as can be, since the agent signs while this process starts. */
	if (settings->has_identity && issuer_open(&session, VMM_FD_IDENTITY, &identity, error) < 0)
		return -1;
	if (session.is_restored) {
		pthread_mutex_lock(&machine.lock);

		int result = go_on(settings, &identity, error);

		pthread_mutex_unlock(&machine.lock);
		return result;
	}
	if (settings->has_identity)
		orders_send_first(&session, ALCOVE_ORDER_IDENTITY, identity.bytes, identity.length);
	return settings->origin == VMM_COPY || settings->origin == VMM_COPY_TO_WARM_UP
		       ? resume_copy(settings, error)
		       : boot_zone(error);
}

static _Noreturn void serve(void)
{
	struct watch_batch batch = {.count = 0};

	for (;;) {
		pthread_mutex_lock(&machine.lock);
		watch_dispatch(&batch);
		loop_tick(&session);
		int timeout_ms = loop_timeout_ms(&session);

		pthread_mutex_unlock(&machine.lock);
		watch_wait(&batch, timeout_ms);
	}
}

int main(void)
{
	struct vmm_settings settings;
	struct error error;
	ssize_t length = pread(VMM_FD_SETTINGS, &settings, sizeof(settings), 0);

	if (!message_take(&settings, sizeof(settings), VMM_SETTINGS_FIRST_BYTES, &settings,
			  length) ||
	    settings.version != VMM_PROTOCOL_VERSION) {
		(void)fputs("alcove-vmm: only an alcove-agent of the same version can start this\n",
			    stderr);
		return EXIT_FAILURE;
	}
	prepare_process();
	machine_init(&machine, VMM_FD_ZONE);
	machine_set_rates(&machine, &settings.rates);
	machine.net.fail = machine.disks.fail = fail;
	if (open_session(&settings, &error) < 0 || confine_vmm(settings.uid, &error) < 0 ||
	    open_logs(&settings, &error) < 0 || map_zone(&error) < 0 ||
	    start_zone(&settings, &error) < 0)
		fail(&error);
	if (session.is_template)
		template_become(&session, settings.origin == VMM_BOOT_TEMPLATE,
				settings.flags & VMM_DERIVES ? VMM_FD_DERIVED_STATE
							     : VMM_FD_SNAPSHOT);
	pthread_mutex_lock(&machine.lock);
	if (settings.origin != VMM_COPY_TO_WARM_UP)
		rest_allow(&session);
	pthread_mutex_unlock(&machine.lock);
	serve();
}
