/*
 * The image's stores, with the CA added, make a layer in memory between the image and the zone's
 * disk. They are then ordinary files, which update-ca-certificates can replace; a mount over one
 * would make it fail. A store that the layer cannot reach, because the disk has its own or the root
 * is an engine's, gets an overlay in memory on its folder. Variables serve the clients that bring
 * their own roots.
 */
#include "init/trust/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/mounting.h"
#include "init/storage/run_folder.h"
#include "init/trust/stores.h"

#define CA_NAME "zone-ca.pem"
#define BUNDLE_NAME "ca-certificates.crt"
#define HASHED_FOLDER_NAME "certs"
#define SCRATCH "/trust"
#define LAYER SCRATCH "/layer"
#define DRAFT SCRATCH "/draft"
#define DRAFT_FAILURE "cannot add the zone's CA to the image"

#define scoped_trust __attribute__((cleanup(release)))

static const char *host_roots = "";
static int scratch_fd = -1;

static void release(struct trust *trust)
{
	byte_queue_clear(&trust->certificate);
}

static bool load(const struct spec *container, struct trust *trust)
{
	uint32_t hash;

	*trust = (struct trust){.container = container,
				.pem = spec_find(container, ALCOVE_SPEC_TRUST)};
	if (!trust->pem || !der_from_pem(trust->pem, &trust->certificate) ||
	    !der_subject_hash(span_of(&trust->certificate), &hash))
		return false;
	(void)snprintf(trust->hashed_name, sizeof(trust->hashed_name), "%08x.0", hash);
	return true;
}

void trust_take_roots(struct spec *spec)
{
	host_roots = spec_take(spec, ALCOVE_SPEC_HOST_ROOTS) ?: host_roots;
}

/* The root of an overlay shows the upper folder's owner and mode. */
static int mount_overlay(const char *lower, const char *upper, const char *target)
{
	scoped_memory char *work = memory_printf("%s-work", upper);
	scoped_memory char *options =
		memory_printf("lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work);
	struct stat folder;

	if (stat(lower, &folder) < 0 || mkdir(work, 0700) < 0 ||
	    mkdir(upper, folder.st_mode & ALLPERMS) < 0 ||
	    chown(upper, folder.st_uid, folder.st_gid) < 0)
		return -1;
	return mount("overlay", target, "overlay", 0, options);
}

/*
 * The layer is written through an overlay of its own, so that links are followed and folders keep
 * their modes. Returns the root to go back to.
 */
static int enter_draft(const char *image, struct error *error)
{
	static bool is_mounted;
	scoped_fd int own_root = open("/", O_PATH | O_CLOEXEC);

	if (!is_mounted && mounting_add("tmpfs", SCRATCH, 0, NULL, error) < 0)
		return -1;
	if ((!is_mounted && (mkdir(DRAFT, 0700) < 0 || mount_overlay(image, LAYER, DRAFT) < 0)) ||
	    chroot(DRAFT) < 0)
		return error_from_errno(error, DRAFT_FAILURE);
	is_mounted = true;
	return take_fd(&own_root);
}

static int leave_draft(int own_root, struct error *error)
{
	return fchdir(own_root) < 0 || chroot(".") < 0 ? error_from_errno(error, DRAFT_FAILURE) : 0;
}

int trust_prepare_layer(const char *image, struct error *error)
{
	if (!*host_roots)
		return 0;

	scoped_fd int own_root = enter_draft(image, error);

	if (own_root < 0)
		return -1;
	stores_copy_bundles(host_roots);
	return leave_draft(own_root, error);
}

int trust_make_layer(const struct spec *container, const char *image, const char **layer,
		     struct error *error)
{
	scoped_trust struct trust trust;

	if (!load(container, &trust))
		return 0;

	scoped_fd int own_root = enter_draft(image, error);

	if (own_root < 0)
		return -1;
	trust.roots = host_roots;
	stores_add_ca(&trust);
	stores_add_helpers(&trust);
	if (leave_draft(own_root, error) < 0)
		return -1;
	*layer = LAYER;
	return umount(DRAFT) < 0 ? error_from_errno(error, DRAFT_FAILURE) : 0;
}

int trust_open_scratch(const struct spec *container)
{
	struct error ignored;

	if (!spec_find(container, ALCOVE_SPEC_TRUST) ||
	    (spec_find(container, ALCOVE_SPEC_ROOT) &&
	     mounting_add("tmpfs", SCRATCH, 0, NULL, &ignored) < 0))
		return -1;
	return open(SCRATCH, O_PATH | O_CLOEXEC);
}

/* What is written there is lost with the run, so never one like /etc/ssl that holds other things.
 */
static bool is_narrow(const char *folder)
{
	size_t depth = 0;

	for (; *folder; folder++)
		depth += *folder == '/';
	return depth > 2;
}

static bool cover(const char *folder)
{
	static unsigned int count;
	struct statx root, own;

	if (statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) < 0 ||
	    statx(AT_FDCWD, folder, 0, STATX_MNT_ID, &own) < 0)
		return false;
	if (own.stx_mnt_id != root.stx_mnt_id)
		return true;

	scoped_memory char *upper = memory_printf("%u", count++);
	/* An overlay's options give these characters a meaning. */
	bool is_covered = is_narrow(folder) && !strpbrk(folder, ",:\\") &&
			  fchdir(scratch_fd) == 0 && mount_overlay(folder, upper, folder) == 0;

	return chdir("/") == 0 && is_covered;
}

void trust_cover_stores(const struct spec *container, int scratch)
{
	scoped_trust struct trust trust = {0};

	if (scratch < 0 || !load(container, &trust))
		return;
	scratch_fd = scratch;
	trust.open_up = cover;
	if (spec_find(container, ALCOVE_SPEC_ROOT))
		trust.roots = host_roots;
	stores_add_ca(&trust);
}

static void add_unless_there(struct byte_queue *bundle, const char *text, size_t length)
{
	if (bundle->length && memmem(byte_queue_front(bundle), bundle->length, text, length))
		return;
	byte_queue_append(bundle, "\n", 1);
	byte_queue_append(bundle, text, length);
}

/* The files of the variables that trust_set_variables() will override. */
static void add_named_files(struct byte_queue *bundle, const struct spec *container)
{
	enum alcove_spec_tag tag;
	size_t position = 0;

	for (const char *value;
	     (value = spec_next(container, &position, &tag)) && tag != ALCOVE_SPEC_TRUST;) {
		scoped_bytes struct byte_queue named = {0};

		if (tag == ALCOVE_SPEC_ENV && spec_is_trust_variable(value) &&
		    stores_read(strchr(value, '=') + 1, &named))
			add_unless_there(bundle, byte_queue_front(&named), named.length);
	}
}

/* The containers of a pod each have roots of their own. */
static char *own_name(const struct spec *container, const char *folder, const char *name)
{
	const char *root = spec_find(container, ALCOVE_SPEC_ROOT);

	return memory_printf("%s%s%s%s", folder, root ?: "", root ? "-" : "", name);
}

/* OpenSSL looks a name up in it. Git LFS trusts all that it holds, and nothing else. */
static int publish_hashed_folder(const struct trust *trust, const char *bundle, struct error *error)
{
	scoped_memory char *name = own_name(trust->container, "", HASHED_FOLDER_NAME);
	scoped_memory char *target = memory_printf("../%s", bundle);

	if (mkdirat(run_folder_fd(), name, 0755) < 0 && errno == EEXIST)
		return 0;

	scoped_fd int folder = openat(run_folder_fd(), name, O_PATH | O_CLOEXEC);

	if (folder < 0 || symlinkat("../" CA_NAME, folder, trust->hashed_name) < 0 ||
	    symlinkat(target, folder, BUNDLE_NAME) < 0)
		return error_from_errno(error, "cannot write " RUN_FOLDER_IN_CONTAINER "/%s", name);
	return 0;
}

int trust_publish(const struct spec *container, bool is_first, struct error *error)
{
	scoped_bytes struct byte_queue named = {0}, bundle = {0};
	scoped_trust struct trust trust;

	if (!load(container, &trust))
		return trust.pem ? error_set(error, EINVAL, "the zone's CA is damaged") : 0;

	scoped_memory char *name = own_name(container, "", BUNDLE_NAME);

	if (is_first && (run_folder_write(CA_NAME, trust.pem, strlen(trust.pem), 0644, error) < 0 ||
			 publish_hashed_folder(&trust, name, error) < 0))
		return -1;
	add_named_files(&named, container);

	/* As a rule there is nothing to add, and then it need not be read. */
	struct span whole = named.length ? (struct span){0} : stores_map_bundle(trust.pem);

	if (!whole.length) {
		if (!stores_read_bundle(&bundle))
			byte_queue_append(&bundle, host_roots, strlen(host_roots));
		add_named_files(&bundle, container);
		add_unless_there(&bundle, trust.pem, strlen(trust.pem));
		whole = span_of(&bundle);
	}

	int result = run_folder_write(name, (const char *)whole.bytes, whole.length, 0644, error);

	/* An exec can make do with the last bundle. */
	return is_first ? result : 0;
}

void trust_set_variables(const struct spec *container)
{
	static const char *const names[] = {ALCOVE_TRUST_VARIABLES};
	/* This one adds to Node's built-in roots, and Node parses all of it at each start. */
	bool has_node_roots = getenv("NODE_EXTRA_CA_CERTS");
	/* This one would override http.sslCAInfo, where a folder adds to it. */
	bool has_git_roots = getenv("GIT_SSL_CAINFO");
	scoped_memory char *bundle = own_name(container, RUN_FOLDER_IN_CONTAINER "/", BUNDLE_NAME);
	scoped_memory char *folder =
		own_name(container, RUN_FOLDER_IN_CONTAINER "/", HASHED_FOLDER_NAME);

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		setenv(names[i], bundle, true);
	if (!has_node_roots)
		setenv("NODE_EXTRA_CA_CERTS", RUN_FOLDER_IN_CONTAINER "/" CA_NAME, true);
	if (!has_git_roots)
		unsetenv("GIT_SSL_CAINFO");
	setenv("GIT_SSL_CAPATH", folder, false);
}
