/* Runs alcove-image, which owns the image store and the libraries that reading images takes. */
#ifndef ALCOVE_AGENT_IMAGE_TOOL_H
#define ALCOVE_AGENT_IMAGE_TOOL_H

#include "agent/request.h"

/* The number under which the tool finds input_fd. */
#define IMAGE_TOOL_INPUT "3"

/*
 * words is an array of strings. The tool is killed if client_fd hangs up; that and input_fd may be
 * -1. Returns what the tool printed, or NULL; the code is ESRCH if there is no such image.
 */
cJSON *image_tool_run(const cJSON *words, int input_fd, int client_fd, struct error *error);

/* Runs "pull" or "login", lending the tool the request's connection if the client takes part. */
cJSON *image_tool_ask_registry(const char *verb, const char *name, const struct request *request,
			       struct error *error);

#endif
