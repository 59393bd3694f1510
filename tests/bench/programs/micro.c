/* micro MEASURE [COMMAND...]: times one thing that a kernel does, or one run of a command. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "measure.h"

#define DURATION_NS (NS_PER_SECOND / 2)
#define CALLS_PER_STEP 1000
#define TOUCHED_BYTES (16 << 20)
#define PAGE_BYTES 4096
#define SLEEPS 300
#define LEAST_GAP_NS 20000

static char **command;
static int there[2], back[2];

static unsigned int call_kernel(void)
{
	for (int call = 0; call < CALLS_PER_STEP; call++)
		syscall(SYS_getppid);
	return CALLS_PER_STEP;
}

static void time_calls(void)
{
	measure_repeated(call_kernel, DURATION_NS);
}

static unsigned int run_command(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		execvp(command[0], command);
		err(1, "%s", command[0]);
	}
	if (waitpid(child, &status, 0) < 0 || status)
		errx(1, "%s failed", command[0]);
	return 1;
}

static void time_command(void)
{
	if (!command[0])
		errx(2, "name a command");
	measure_repeated(run_command, DURATION_NS);
}

static void time_once(void)
{
	if (!command[0])
		errx(2, "name a command");
	measure_repeated(run_command, 0);
}

/* Times nothing itself: prints a line once it watches the folder, and one when a file arrives. */
static void await_save(void)
{
	char events[4096];
	int fd = inotify_init();

	if (!command[0] || inotify_add_watch(fd, command[0], IN_MOVED_TO) < 0 ||
	    puts("ready") < 0 || fflush(stdout) || read(fd, events, sizeof(events)) <= 0 ||
	    puts("saved") < 0)
		err(1, "cannot watch the folder");
}

/* A child then holds the pages, so that the next run too gets some that the guest never had. */
static void time_faults(void)
{
	volatile char *memory = mmap(NULL, TOUCHED_BYTES, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED || prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0))
		err(1, "cannot map small pages");

	uint64_t start_ns = measure_now_ns();

	for (size_t offset = 0; offset < TOUCHED_BYTES; offset += PAGE_BYTES)
		memory[offset] = 1;
	measure_report(TOUCHED_BYTES / PAGE_BYTES, measure_now_ns() - start_ns);
	if (fflush(stdout) || daemon(0, 0))
		err(1, "cannot stay behind");
	pause();
}

static void stay_on(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (sched_setaffinity(0, sizeof(only), &only))
		err(1, "cannot run on CPU %d", cpu);
}

static unsigned int wake_each_other(void)
{
	char byte = 0;

	if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
		errx(1, "the other CPU does not answer");
	return 2;
}

static void time_wake_ups(void)
{
	char byte;

	if (pipe(there) || pipe(back))
		err(1, "pipe");
	if (!fork()) {
		close(there[1]);
		stay_on(1);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			continue;
		_exit(0);
	}
	close(back[1]);
	stay_on(0);
	wake_each_other();
	measure_repeated(wake_each_other, DURATION_NS);
}

/* Reports only by how much the sleeps overran. */
static void time_sleeps(void)
{
	if (prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0))
		err(1, "cannot ask for exact timers");

	uint64_t start_ns = measure_now_ns();

	for (int sleeps = 0; sleeps < SLEEPS; sleeps++)
		nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
	measure_report(SLEEPS, measure_now_ns() - start_ns - SLEEPS * NS_PER_MS);
}

/* Spins on the clock for a second, and reports only the time in which it did not run. */
static void time_gaps(void)
{
	uint64_t last_ns = measure_now_ns(), end_ns = last_ns + NS_PER_SECOND, lost_ns = 0;

	for (uint64_t now_ns; last_ns < end_ns; last_ns = now_ns) {
		now_ns = measure_now_ns();
		lost_ns += now_ns - last_ns < LEAST_GAP_NS ? 0 : now_ns - last_ns;
	}
	measure_report(1, lost_ns);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*take)(void);
	} measures[] = {{"calls", time_calls}, {"command", time_command},   {"faults", time_faults},
			{"gaps", time_gaps},   {"wake-ups", time_wake_ups}, {"sleeps", time_sleeps},
			{"once", time_once},   {"watch", await_save}};

	for (size_t i = 0; argc > 1 && i < ARRAY_LENGTH(measures); i++) {
		if (!strcmp(argv[1], measures[i].name)) {
			command = argv + 2;
			measures[i].take();
			return 0;
		}
	}
	errx(2, "usage: micro calls|faults|gaps|wake-ups|sleeps | micro command|once COMMAND... | "
		"micro watch FOLDER");
}
