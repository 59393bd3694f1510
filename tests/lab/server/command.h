/* Starting one command. Any failure here ends the calling process, which serves only it. */
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>

struct request {
	char **arguments;
	char *terminal; /* The value of TERM, or NULL for pipes. */
	struct winsize window;
};

/* The descriptors do not block, and are -1 once closed. A terminal has no "errors". */
struct command {
	pid_t pid; /* Also its session and process group. */
	int exited;
	int input;
	int output;
	int errors;
};

struct command command_start(const struct request *request);

/* Waits, and returns the exit code as a shell would report it. */
int command_wait(const struct command *command);
