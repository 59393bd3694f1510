#include "protocol/errand.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

static void receive_frame(struct errand *errand)
{
	const struct stream_header *header = &errand->frame.header;

	errand->unread = 0;
	if (stream_receive(errand->fd, &errand->frame) <= 0) {
		errand->has_ended = true;
	} else if (header->type == STREAM_STDOUT) {
		errand->unread = header->length;
	} else if (header->type == STREAM_STDERR) {
		size_t used = strlen(errand->remarks);

		memcpy(errand->remarks + used, errand->frame.payload,
		       MIN(header->length, sizeof(errand->remarks) - 1 - used));
	} else {
		errand->has_ended = true;
		if (!vmm_exit_from_frame(&errand->frame, &errand->exit))
			errand->exit = (struct vmm_exit){0};
	}
}

static ssize_t read_output(void *cookie, char *bytes, size_t length)
{
	struct errand *errand = cookie;

	while (!errand->unread && !errand->has_ended)
		receive_frame(errand);
	length = MIN(length, errand->unread);
	if (length)
		memcpy(bytes, errand->frame.payload + errand->frame.header.length - errand->unread,
		       length);
	errand->unread -= length;
	return (ssize_t)length;
}

static ssize_t write_input(void *cookie, const char *bytes, size_t length)
{
	const struct errand *errand = cookie;

	for (size_t done = 0; done < length; done += STREAM_MAX_PAYLOAD_BYTES)
		if (stream_send(errand->fd, STREAM_STDIN, bytes + done,
				MIN(length - done, STREAM_MAX_PAYLOAD_BYTES)) < 0)
			return 0;
	return (ssize_t)length;
}

FILE *errand_open(struct errand *errand, const char *mode)
{
	return fopencookie(errand, mode,
			   (cookie_io_functions_t){.read = read_output, .write = write_input});
}

int errand_await_exit(struct errand *errand, struct error *error)
{
	while (!errand->has_ended)
		receive_frame(errand);
	if (!errand->exit.version)
		return error_set(error, ESRCH, "the zone stopped during the copy");
	if (!errand->exit.code)
		return 0;

	const char *cause = errand->exit.text[0] ? errand->exit.text : errand->remarks;

	return error_set(error, EIO, "in the zone: %s", *cause ? cause : "the copy was killed");
}
