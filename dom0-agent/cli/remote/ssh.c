#include "cli/remote/ssh.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "cli/remote/address.h"
#include "cli/terminal.h"
#include "protocol/api.h"
#include "protocol/vmm.h"

#define MAX_NOISE_LINES 100
#define MAX_GREETING_BYTES 65536
#define LAST_WORDS_BYTES 600
#define SHELL_NOT_FOUND 127

/* The SDK has the same, so that the two share a connection. */
static const char *const fixed_words[] = {"ssh", "-Tax", "-oClearAllForwardings=yes",
					  "-oRemoteCommand=none", "-oServerAliveInterval=15"};

/* NULL if anyone else could reach the folder. Each call then has a connection of its own. */
static char *make_control_option(void)
{
	scoped_memory char *folder = memory_printf("/tmp/alcove-ssh-%u", geteuid());
	struct stat status;

	(void)mkdir(folder, 0700);
	if (lstat(folder, &status) || status.st_uid != geteuid() ||
	    (status.st_mode & (S_IFMT | 0777)) != (S_IFDIR | 0700))
		return NULL;
	return memory_printf("-oControlPath=%s/%%C", folder);
}

static pid_t start(const struct address *address, int end, int complaints, struct error *error)
{
	scoped_memory char *control = make_control_option();
	const char *words[ARRAY_LENGTH(fixed_words) + 12] = {0};
	const char **next = mempcpy(words, fixed_words, sizeof(fixed_words));
	sigset_t typed;

	if (control) {
		*next++ = control;
		*next++ = "-oControlMaster=auto";
		*next++ = "-oControlPersist=60";
	}
	if (*address->user) {
		*next++ = "-l";
		*next++ = address->user;
	}
	if (*address->port) {
		*next++ = "-p";
		*next++ = address->port;
	}
	*next++ = "--";
	*next++ = address->host;
	*next = "alcove dial";
	/* These are for the workload, but ssh must stay on the terminal to ask for a passphrase. */
	sigemptyset(&typed);
	sigaddset(&typed, SIGINT);
	sigaddset(&typed, SIGQUIT);
	return spawn_start(&(struct spawn){"ssh", (char *const *)words, environ,
					   (int[]){end, end, complaints}, 3, .blocked = &typed,
					   .parting_signal = SIGTERM},
			   NULL, error);
}

void ssh_end(pid_t ssh)
{
	if (ssh <= 0)
		return;
	kill(ssh, SIGTERM);
	(void)TEMP_FAILURE_RETRY(waitpid(ssh, NULL, 0));
}

/* The login shell may print something first. Returns NULL if ssh has ended. */
static cJSON *await_greeting(struct api_reader *reader, struct error *error)
{
	for (int lines = 0; lines < MAX_NOISE_LINES; lines++) {
		cJSON *line = api_read(reader, MAX_GREETING_BYTES, -1, error);

		if (json_get(line, "relay") || (!line && error->code != EINVAL))
			return line;
		cJSON_Delete(line);
	}
	return NULL;
}

static int explain(pid_t ssh, bool has_ended, int complaints, struct error *error)
{
	char words[LAST_WORDS_BYTES + 1] = "";
	off_t length = 0;
	int status = 0;

	if (!has_ended) {
		ssh_end(ssh);
		return error_set(error, ECONNREFUSED, "its login shell prints too much");
	}
	(void)TEMP_FAILURE_RETRY(waitpid(ssh, &status, 0));
	length = lseek(complaints, 0, SEEK_END);
	length = pread(complaints, words, LAST_WORDS_BYTES,
		       length > LAST_WORDS_BYTES ? length - LAST_WORDS_BYTES : 0);
	while (length > 0 && strchr("\r\n", words[length - 1]))
		words[--length] = '\0';
	for (char *end = words; (end = strpbrk(end, "\r\n"));)
		*end = ' ';
	return error_set(error, ECONNREFUSED, "%s%s", *words ? words : "ssh ended without a word",
			 WIFEXITED(status) && WEXITSTATUS(status) == SHELL_NOT_FOUND
				 ? "; is Alcove installed there?"
				 : "");
}

static int greet(int socket, const char *carry, pid_t ssh, int complaints, struct error *error)
{
	__attribute__((cleanup(api_reader_close))) struct api_reader reader =
		api_reader_open(fcntl(socket, F_DUPFD_CLOEXEC, 0));
	scoped_json cJSON *header = cJSON_CreateObject();

	json_set_string(header, "carry", carry);
	api_write(socket, header, NULL, 0);

	scoped_json cJSON *greeting = await_greeting(&reader, error);

	if (!greeting)
		return explain(ssh, error->code == EPIPE, complaints, error);
	if (!json_get(greeting, "error"))
		return 0;
	ssh_end(ssh);
	return error_set(error, ECONNREFUSED, "%s", json_string(greeting, "error", ""));
}

int ssh_dial(const char *carry, pid_t *ssh, struct error *error)
{
	struct address address;
	int pair[2];

	if (address_parse(getenv(ADDRESS_VARIABLE), &address, error))
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return error_from_errno(error, "cannot make a socket pair");

	scoped_fd int socket = pair[0], complaints = spawn_memory_file("", 0, error);
	pid_t pid = complaints < 0 ? -1 : start(&address, pair[1], complaints, error);

	close(pair[1]);
	if (pid < 0 || greet(socket, carry, pid, complaints, error))
		return error_wrap(error, "cannot reach %s", address.host);
	*ssh = pid;
	return take_fd(&socket);
}

/* If the relay stops listening, the agent has refused, and its reply says why. */
static int send_contents(int socket, int fd, struct error *error)
{
	char bytes[STREAM_MAX_PAYLOAD_BYTES];

	for (ssize_t count = 1; count;) {
		if ((count = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof(bytes)))) < 0)
			return error_from_errno(error, "cannot read the input");
		if (stream_send(socket, STREAM_STDIN, bytes, (size_t)count))
			break;
	}
	return 0;
}

static int send_folder(int socket, int folder, struct error *error)
{
	char *words[] = {"tar", "-cf", "-", "-C", "/proc/self/fd/3", ".", NULL};
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return error_from_errno(error, "cannot make a pipe");

	pid_t pid = spawn_start(&(struct spawn){"tar", words, environ,
						(int[]){-1, ends[1], STDERR_FILENO, folder},
						.fd_count = 4},
				NULL, error);

	close(ends[1]);

	int result = pid < 0 ? -1 : send_contents(socket, ends[0], error);

	close(ends[0]);
	if (pid > 0)
		(void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return result;
}

int ssh_upload(int socket, int fd, struct error *error)
{
	struct stat status;

	return !fstat(fd, &status) && S_ISDIR(status.st_mode) ? send_folder(socket, fd, error)
							      : send_contents(socket, fd, error);
}

static int report_loss(struct error *error)
{
	return error_set(error, ECONNRESET, "the connection to the host was lost");
}

int ssh_download(int socket, int fd, struct error *error)
{
	struct stream_frame frame;

	while (stream_receive(socket, &frame) > 0) {
		if (!frame.header.length)
			return 0;
		if (file_write_fd(fd, frame.payload, frame.header.length))
			return error_from_errno(error, "cannot write the output");
	}
	return report_loss(error);
}

int ssh_delegate(const cJSON *words, struct error *error)
{
	struct stream_frame frame;
	struct vmm_exit exit;
	pid_t ssh;
	scoped_fd int socket = ssh_dial("verb", &ssh, error);

	if (socket < 0)
		return -1;
	api_write(socket, words, NULL, 0);
	while (stream_receive(socket, &frame) > 0) {
		if (vmm_exit_from_frame(&frame, &exit))
			return (int)exit.code;
		if (output_write(frame.header.type, frame.payload, frame.header.length, error))
			return -1;
	}
	return report_loss(error);
}
