/* A program that must print a certain text and succeed, in time. */
#ifndef ALCOVE_CLI_SELFTEST_TRIAL_H
#define ALCOVE_CLI_SELFTEST_TRIAL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define scoped_trial __attribute__((cleanup(trial_release)))

/* Set the first two, and zero the rest. */
struct trial {
	uint64_t timeout_ms; /* for each wait */
	bool is_shielded;    /* from the terminal's signals */
	pid_t pid;
	int pidfd;
	int stream; /* its input, output and errors */
	char said[512];
};

/* The first word is a path. The program is killed if the caller dies. */
int trial_start(struct trial *trial, const char *const *words, struct error *error);

/* Waits for its next line, which must be this one. */
int trial_expect_line(struct trial *trial, const char *line, struct error *error);

/* Ends its input. It must then exit with 0, having said only this line, or anything for NULL. */
int trial_finish(struct trial *trial, const char *line, struct error *error);

/* Kills it if it still runs. */
void trial_release(struct trial *trial);

#endif
