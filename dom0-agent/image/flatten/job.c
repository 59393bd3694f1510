/* The side of flattening that is inside the jail. It frees nothing that lasts to its end. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "image/flatten/changeset.h"
#include "image/flatten/flatten.h"
#include "image/flatten/inodes.h"
#include "image/limits.h"
#include "image/worker.h"

static int read_input(void *data, size_t length, struct error *error)
{
	if (file_read_exactly(WORKER_INPUT, data, length) <= 0)
		return error_set(error, EPIPE, "the layers stopped coming");
	return 0;
}

static int apply_layer(struct tree *tree, struct disk *disk, uint64_t *budget_bytes,
		       struct error *error)
{
	scoped_layer_reader struct layer_reader reader = {0};
	struct layer layer;

	if (read_input(&layer, sizeof(layer), error) ||
	    layer_reader_open(&reader, WORKER_INPUT, &layer, *budget_bytes, error) ||
	    changeset_apply(&reader, tree, disk, error) || layer_reader_finish(&reader, error))
		return -1;
	*budget_bytes -= reader.tar_bytes;
	return 0;
}

static void discard(void *disk, struct file_data *data)
{
	disk_discard(disk, data);
}

int flatten_job(struct error *error)
{
	static struct disk disk;
	struct flatten_order order;
	struct tree tree;

	if (read_input(&order, sizeof(order), error) || disk_begin(&disk, WORKER_OUTPUT, error))
		return -1;

	uint64_t budget_bytes = limit_expansion(order.stored_bytes);

	tree_init(&tree, discard, &disk);
	for (tree.layer = 1; tree.layer <= (uint16_t)order.layer_count; tree.layer++)
		if (apply_layer(&tree, &disk, &budget_bytes, error))
			return error_wrap(error, "layer %u", tree.layer);
	if (disk_end_data(&disk, error) || inodes_write(&disk, &tree, error))
		return -1;
	return disk_finish(&disk, error);
}
