/* Carries a tree in the frames of an exec's stream. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "protocol/stream.h"
#include "protocol/tree/tree.h"
#include "protocol/vmm.h"

struct copy {
	int fd;
	struct stream_frame frame;
	size_t unread; /* bytes at the end of the frame */
	bool has_ended;
	struct vmm_exit exit; /* zero unless a valid one came */
	/* The zone's error, or else its notes. */
	char remarks[(TREE_NOTES_MAX_LINES + 1) * TREE_NOTE_BYTES];
};

static void receive_frame(struct copy *copy)
{
	const struct stream_header *header = &copy->frame.header;

	copy->unread = 0;
	if (stream_receive(copy->fd, &copy->frame) <= 0) {
		copy->has_ended = true;
	} else if (header->type == STREAM_STDOUT) {
		copy->unread = header->length;
	} else if (header->type == STREAM_STDERR) {
		size_t used = strlen(copy->remarks);

		memcpy(copy->remarks + used, copy->frame.payload,
		       MIN(header->length, sizeof(copy->remarks) - 1 - used));
	} else {
		copy->has_ended = true;
		if (!vmm_exit_from_frame(&copy->frame, &copy->exit))
			copy->exit = (struct vmm_exit){0};
	}
}

static ssize_t read_output(void *cookie, char *bytes, size_t length)
{
	struct copy *copy = cookie;

	while (!copy->unread && !copy->has_ended)
		receive_frame(copy);
	length = MIN(length, copy->unread);
	if (length)
		memcpy(bytes, copy->frame.payload + copy->frame.header.length - copy->unread,
		       length);
	copy->unread -= length;
	return (ssize_t)length;
}

static ssize_t write_input(void *cookie, const char *bytes, size_t length)
{
	const struct copy *copy = cookie;

	for (size_t done = 0; done < length; done += STREAM_MAX_PAYLOAD_BYTES)
		if (stream_send(copy->fd, STREAM_STDIN, bytes + done,
				MIN(length - done, STREAM_MAX_PAYLOAD_BYTES)) < 0)
			return 0;
	return (ssize_t)length;
}

static int await_exit(struct copy *copy, struct tree_notes *notes, struct error *error)
{
	while (!copy->has_ended)
		receive_frame(copy);
	if (!copy->exit.version)
		return error_set(error, ESRCH, "the zone stopped during the copy");
	if (!copy->exit.code) {
		tree_notes_take(notes, copy->remarks);
		return 0;
	}

	const char *cause = copy->exit.text[0] ? copy->exit.text : copy->remarks;
	bool never_began =
		copy->exit.reason == VMM_REASON_EXITED && copy->exit.code == ALCOVE_CODE_FAILED;

	return error_set(error, never_began ? EPROTONOSUPPORT : EIO, "in the zone: %s",
			 *cause ? cause : "the copy was killed");
}

int tree_copy_out(int stream_fd, const char *source, const char *destination,
		  struct tree_notes *notes, struct error *error)
{
	struct copy copy = {.fd = stream_fd};
	FILE *input = fopencookie(&copy, "r", (cookie_io_functions_t){.read = read_output});

	if (!input)
		return error_from_errno(error, "cannot read the stream");
	int result = tree_receive(input, destination, source, notes, error);

	(void)fclose(input);
	/* If the tree was cut short, the zone's side knows why. */
	if (result < 0 && !copy.has_ended)
		return -1;
	return await_exit(&copy, notes, error) < 0 ? -1 : result;
}

int tree_copy_in(int stream_fd, const char *source, uint32_t version, struct tree_notes *notes,
		 struct error *error)
{
	struct copy copy = {.fd = stream_fd};
	FILE *output = fopencookie(&copy, "w", (cookie_io_functions_t){.write = write_input});

	if (!output)
		return error_from_errno(error, "cannot write to the stream");
	int result = tree_send(output, source, version, notes, error);
	bool was_cut_off = ferror(output);

	(void)fclose(output);
	(void)stream_send(stream_fd, STREAM_STDIN, NULL, 0);
	if (result < 0 && !was_cut_off)
		return -1;
	return await_exit(&copy, notes, error) < 0 ? -1 : result;
}
