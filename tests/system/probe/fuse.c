#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "probe.h"

#define ROOT_SIZE 4242

static void answer(int fd, uint32_t opcode, void *body, size_t length)
{
	static union {
		struct fuse_in_header header;
		char bytes[FUSE_MIN_READ_BUFFER];
	} request;

	REQUIRE(read(fd, &request, sizeof(request)) > 0 && request.header.opcode == opcode);
	struct fuse_out_header header = {sizeof(header) + length, 0, request.header.unique};

	REQUIRE(writev(fd, (struct iovec[]){{&header, sizeof(header)}, {body, length}}, 2) > 0);
}

/* Serves a file system that answers one stat(), and prints the size that came back. */
void probe_fuse(const char *folder)
{
	struct fuse_init_out greeting = {FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION,
					 .max_write = 4096};
	struct fuse_attr_out root = {.attr = {.ino = 1, .size = ROOT_SIZE, .mode = S_IFDIR}};
	int fd = open("/dev/fuse", O_RDWR);
	char options[64];
	struct stat status;

	(void)snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0", fd);
	REQUIRE(mount("probe", folder, "fuse", 0, options) == 0);
	if (fork() == 0) {
		answer(fd, FUSE_INIT, &greeting, sizeof(greeting));
		answer(fd, FUSE_GETATTR, &root, sizeof(root));
		_exit(EXIT_SUCCESS);
	}
	close(fd);
	REQUIRE(stat(folder, &status) == 0);
	printf("%ld\n", status.st_size);
}
