/* Seeded writes, forks and merges on a disk's layers, against a plain copy of it. */
#include <stdlib.h>

#include "fake_zone.h"
#include "protocol/disk_layers.h"

#define DISK_BYTES (48 * DISK_BLOCK_BYTES)
#define SECTOR_BYTES 512
#define STEPS 3000

static struct disk_layers layers;
static int fds[DISK_MAX_LAYERS];
static size_t count;
static char model[DISK_BYTES];
static unsigned short random_state[3];
static struct error error;

static size_t random_below(size_t limit)
{
	return (size_t)nrand48(random_state) % limit;
}

static void open_anew(void)
{
	disk_layers_unmap(&layers);
	assert_int_equal(disk_layers_map(&layers, fds, count, &error), 0);
}

static void write_some(void)
{
	size_t offset = random_below(DISK_BYTES / SECTOR_BYTES) * SECTOR_BYTES;
	size_t bytes = (1 + random_below(24)) * SECTOR_BYTES;

	bytes = bytes < DISK_BYTES - offset ? bytes : DISK_BYTES - offset;
	memset(model + offset, (int)random_below(3) * 'a', bytes);
	assert_int_equal(disk_layers_prepare(&layers, offset, bytes), 0);
	assert_int_equal(pwrite(disk_layers_top(&layers), model + offset, bytes, (off_t)offset),
			 bytes);
	disk_layers_note(&layers, offset, bytes);
}

static void merge_two(void)
{
	size_t lower = random_below(count - 2);
	int merged = fake_file(NULL, 0);

	assert_int_equal(disk_layers_merge(&layers, lower, merged, &error), 0);
	close(fds[lower]);
	close(fds[lower + 1]);
	fds[lower] = merged;
	memmove(&fds[lower + 1], &fds[lower + 2], (--count - lower - 1) * sizeof(*fds));
}

static void add_layer(void)
{
	assert_int_equal(disk_layers_flush(&layers, random_below(2)), 0);
	if (count == DISK_MAX_LAYERS)
		merge_two();
	fds[count++] = fake_file(NULL, disk_layer_bytes(DISK_BYTES));
	open_anew();
}

static void expect_the_model(void)
{
	static char found[DISK_BYTES];

	for (size_t at = 0, bytes; at < DISK_BYTES; at += bytes) {
		bytes = DISK_BYTES - at;

		int fd = layers.fds[disk_layers_find(&layers, at, &bytes)];

		assert_int_equal(pread(fd, found + at, bytes, (off_t)at), bytes);
	}
	assert_memory_equal(found, model, DISK_BYTES);
}

static int set_up(void **state)
{
	(void)state;
	memset(model, 0, sizeof(model));
	count = 1;
	fds[0] = fake_file(NULL, DISK_BYTES);
	open_anew();
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	disk_layers_unmap(&layers);
	while (count)
		close(fds[--count]);
	return 0;
}

TEST(every_byte_is_the_last_that_was_written_there)
{
	for (unsigned step = 0; step < STEPS; step++) {
		if (random_below(12))
			write_some();
		else
			add_layer();
		expect_the_model();
	}
}

TEST(a_crash_before_a_flush_shows_the_old_blocks)
{
	static char flushed[DISK_BYTES];

	for (unsigned step = 0; step < 50; step++)
		write_some();
	add_layer();
	memcpy(flushed, model, sizeof(model));
	for (unsigned step = 0; step < 50; step++)
		write_some();
	open_anew();
	memcpy(model, flushed, sizeof(model));
	expect_the_model();
}

TEST(a_flush_that_has_lost_writes_never_succeeds_later)
{
	add_layer();
	write_some();

	int top = dup(fds[1]), pipe_ends[2];

	assert_int_equal(pipe(pipe_ends), 0);
	dup2(pipe_ends[1], fds[1]);
	assert_int_equal(disk_layers_flush(&layers, true), -1);
	dup2(top, fds[1]);
	assert_int_equal(disk_layers_flush(&layers, true), -1);
	close(top);
	close(pipe_ends[0]);
	close(pipe_ends[1]);
}

TEST(a_layer_of_another_size_is_refused)
{
	add_layer();
	disk_layers_unmap(&layers);
	assert_int_equal(ftruncate(fds[1], DISK_BYTES), 0);
	assert_int_equal(disk_layers_map(&layers, fds, count, &error), -1);
}

#define LAYERS_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAYERS_TEST(every_byte_is_the_last_that_was_written_there),
		LAYERS_TEST(a_crash_before_a_flush_shows_the_old_blocks),
		LAYERS_TEST(a_flush_that_has_lost_writes_never_succeeds_later),
		LAYERS_TEST(a_layer_of_another_size_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
