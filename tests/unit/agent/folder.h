/* A fresh folder for each test: cmocka's set-up and tear-down. */
#ifndef ALCOVE_TESTS_AGENT_FOLDER_H
#define ALCOVE_TESTS_AGENT_FOLDER_H

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_PATTERN "/tmp/alcove-test-XXXXXX"
#define folder_test(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

static char folder[] = FOLDER_PATTERN;
static int folder_fd;

static int make_folder(void **state)
{
	(void)state;
	memcpy(folder, FOLDER_PATTERN, sizeof(folder));
	folder_fd = mkdtemp(folder) ? open(folder, O_RDONLY) : -1;
	return folder_fd < 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

static int remove_folder(void **state)
{
	(void)state;
	close(folder_fd);
	return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#endif
