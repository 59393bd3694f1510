/*
 * Variables, and no mount over the image's own bundle: update-ca-certificates replaces that file,
 * and would fail on a mount point.
 */
#include "init/container/trust.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/byte_queue.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/run_folder.h"

#define CA_NAME "zone-ca.pem"
#define BUNDLE_NAME "ca-certificates.crt"
#define MAX_ROOTS_BYTES (4 << 20)

static const char *const system_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
	"/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
	"/etc/ssl/ca-bundle.pem",	      /* SUSE */
	"/etc/ssl/certs/ca-bundle.crt",	      /* Nix */
	"/etc/ssl/cert.pem",
};

/* Returns false if there is no such file. Text that the bundle has already is left out. */
static bool add_file(struct byte_queue *bundle, const char *path)
{
	scoped_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct error ignored;
	struct stat file;
	size_t length;

	if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
		return false;
	scoped_memory char *text = file_read_fd(fd, MAX_ROOTS_BYTES, &length, &ignored);

	if (!text || !length)
		return false;
	if (!bundle->length || !memmem(byte_queue_front(bundle), bundle->length, text, length)) {
		byte_queue_append(bundle, text, length);
		byte_queue_append(bundle, "\n", 1);
	}
	return true;
}

/* The files of the variables that trust_set_variables() will override. */
static void add_named_files(struct byte_queue *bundle, const struct spec *container)
{
	enum alcove_spec_tag tag;
	size_t position = 0;

	for (const char *value;
	     (value = spec_next(container, &position, &tag)) && tag != ALCOVE_SPEC_TRUST;)
		if (tag == ALCOVE_SPEC_ENV && spec_is_trust_variable(value))
			add_file(bundle, strchr(value, '=') + 1);
}

/* The containers of a pod each have roots of their own. */
static char *bundle_name(const struct spec *container)
{
	const char *root = spec_find(container, ALCOVE_SPEC_ROOT);

	return memory_printf("%s%s" BUNDLE_NAME, root ?: "", root ? "-" : "");
}

int trust_publish(const struct spec *container, bool is_first, struct error *error)
{
	const char *ca = spec_find(container, ALCOVE_SPEC_TRUST);
	__attribute__((cleanup(byte_queue_clear))) struct byte_queue bundle = {0};

	if (!ca)
		return 0;
	if (is_first && run_folder_write(CA_NAME, ca, strlen(ca), 0644, error) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(system_bundles); i++)
		if (add_file(&bundle, system_bundles[i]))
			break;
	add_named_files(&bundle, container);
	byte_queue_append(&bundle, ca, strlen(ca));
	scoped_memory char *name = bundle_name(container);
	int result = run_folder_write(name, byte_queue_front(&bundle), bundle.length, 0644, error);

	/* An exec can make do with the last bundle. */
	return is_first ? result : 0;
}

void trust_set_variables(const struct spec *container)
{
	static const char *const names[] = {ALCOVE_TRUST_VARIABLES};
	/* This one adds to Node's built-in roots, and Node parses all of it at each start. */
	bool has_node_roots = getenv("NODE_EXTRA_CA_CERTS");
	scoped_memory char *name = bundle_name(container);
	scoped_memory char *path = memory_printf(RUN_FOLDER_IN_CONTAINER "/%s", name);

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		setenv(names[i], path, true);
	if (!has_node_roots)
		setenv("NODE_EXTRA_CA_CERTS", RUN_FOLDER_IN_CONTAINER "/" CA_NAME, true);
}
