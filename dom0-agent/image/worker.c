#include "image/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/file.h"
#include "base/jail.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "image/limits.h"

/* Plus the process id, so that no two workers share a uid. The zones' range starts above. */
#define FIRST_UID 0x6f000000

static const struct jail_rule rules[] = {
	{.call = SYS_read},
	{.call = SYS_write},
	{.call = SYS_pread64},
	{.call = SYS_pwrite64},
	{.call = SYS_lseek},
	{.call = SYS_newfstatat},
	{.call = SYS_fstat},
	{.call = SYS_fallocate,
	 .argument = 1,
	 .mask = UINT32_MAX,
	 .value = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE},
	{.call = SYS_sync_file_range},
	{.call = SYS_prctl, .argument = 0, .mask = UINT32_MAX, .value = PR_SET_PDEATHSIG},
	/* The libraries look for settings and character sets, and do without. */
	{.call = SYS_openat, .refusal = ENOENT},
	{.call = SYS_sysinfo, .refusal = ENOSYS},
	{.call = SYS_getuid},
	{.call = SYS_geteuid},
	{.call = SYS_getgid},
	{.call = SYS_getegid},
};

int worker_start(struct worker *worker, const char *job, int input, int output, int table,
		 struct error *error)
{
	scoped_fd int complaints = spawn_memory_file(NULL, 0, error);
	struct spawn spawn = {
		.path = "/proc/self/exe",
		.arguments =
			(char *[]){program_invocation_short_name, WORKER_OPTION, (char *)job, NULL},
		.fds = (int[]){input, output, complaints, table},
		.fd_count = WORKER_FD_COUNT,
	};

	if (complaints < 0 || (worker->pid = spawn_start(&spawn, NULL, error)) < 0)
		return error_wrap(error, "cannot start a jailed process");
	worker->complaints = take_fd(&complaints);
	return 0;
}

int worker_wait(struct worker *worker, struct error *error)
{
	scoped_fd int complaints = take_fd(&worker->complaints);
	char complaint[ERROR_MESSAGE_BYTES] = "";
	int status;

	if (waitpid(worker->pid, &status, 0) < 0)
		return error_from_errno(error, "cannot wait for the jailed process");
	if (!status)
		return 0;
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT)
		return error_set(error, ENOMEM, "reading it takes more memory than the limit of %s",
				 units_format_size(MAX_WORKER_MEMORY_BYTES).text);
	if (WIFSIGNALED(status))
		return error_set(error, EIO, "the jailed process that read it died: %s",
				 strsignal(WTERMSIG(status)));
	if (pread(complaints, complaint, sizeof(complaint) - 1, 0) <= 0)
		return error_set(error, EIO, "the jailed process that read it failed");
	return error_set(error, EIO, "%s", complaint);
}

void worker_kill(struct worker *worker)
{
	struct error ignored;

	kill(worker->pid, SIGKILL);
	worker_wait(worker, &ignored);
}

static void complain(const char *text)
{
	file_write_fd(WORKER_COMPLAINTS, text, strlen(text));
}

static int confine(struct error *error)
{
	struct jail jail = {.uid = FIRST_UID + (uid_t)getpid(),
			    .rules = rules,
			    .rule_count = ARRAY_LENGTH(rules)};
	struct rlimit memory = {MAX_WORKER_MEMORY_BYTES, MAX_WORKER_MEMORY_BYTES};

	if (setrlimit(RLIMIT_DATA, &memory) && errno != EPERM)
		return error_from_errno(error, "cannot limit the jail's memory");
	jail_name_refusals(complain);
	if (jail_enter(&jail, error))
		return -1;
	/* Only now, since a change of uid clears it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return 0;
}

int worker_main(int (*job)(struct error *error))
{
	struct error error;

	if (!confine(&error) && !job(&error))
		return EXIT_SUCCESS;
	complain(error.message);
	return EXIT_FAILURE;
}
