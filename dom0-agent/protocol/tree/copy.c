/* Carries a tree in the frames of an exec's stream. */
#include "protocol/errand.h"
#include "protocol/tree/format.h"
#include "protocol/tree/tree.h"

static int await_exit(struct errand *copy, struct tree_notes *notes, struct error *error)
{
	if (errand_await_exit(copy, error))
		return -1;
	tree_notes_take(notes, copy->remarks);
	return 0;
}

int tree_copy_out(int stream_fd, const char *source, const char *destination,
		  struct tree_notes *notes, struct error *error)
{
	struct errand copy = {.fd = stream_fd};
	FILE *input = errand_open(&copy, "r");

	if (!input)
		return error_from_errno(error, "cannot read the stream");
	int result = tree_receive(input, destination, source, notes, error);

	(void)fclose(input);
	/* If the tree was cut short, the zone's side knows why. */
	if (result < 0 && !copy.has_ended)
		return -1;
	return await_exit(&copy, notes, error) < 0 ? -1 : result;
}

int tree_copy_in(int stream_fd, const char *source, struct tree_notes *notes, struct error *error)
{
	struct errand copy = {.fd = stream_fd};
	FILE *output = errand_open(&copy, "w");

	if (!output)
		return error_from_errno(error, "cannot write to the stream");
	int result = tree_send(output, source, TREE_VERSION, notes, error);
	bool was_cut_off = ferror(output);

	(void)fclose(output);
	(void)stream_send(stream_fd, STREAM_STDIN, NULL, 0);
	if (result < 0 && !was_cut_off)
		return -1;
	return await_exit(&copy, notes, error) < 0 ? -1 : result;
}
