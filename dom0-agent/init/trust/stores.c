#include "init/trust/stores.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/mounting.h"
#include "init/trust/java_store.h"

#define MAX_STORE_BYTES (4 << 20)
#define USUAL_FOLDER "/etc/ssl/certs"
#define USUAL_BUNDLE_NAME "ca-certificates.crt"
#define ANCHOR_NAME "alcove-zone.crt"

#define EMBED(name, file)                                                                          \
	extern const char(name)[];                                                                 \
	asm(".pushsection .rodata\n" #name ": .incbin \"dom0-agent/init/trust/" file "\"\n"        \
	    ".byte 0\n.popsection")

EMBED(pip_helper, "alcove_pip_cert.py");
EMBED(runc_helper, "runc");

/* Python runs such a line at each start. */
#define PIP_HOOK                                                                                   \
	"import sys; any(word.startswith('--cert') for word in getattr(sys, 'argv', ())) "         \
	"and __import__('alcove_pip_cert')\n"

/* Those of Go's crypto/x509/root_linux.go, and Nix's. Several are often links to one. */
static const char *const bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",		     /* Debian, Alpine, Arch */
	"/etc/pki/tls/certs/ca-bundle.crt",		     /* Fedora */
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, whose later ones lack that
							      */
	"/etc/ssl/ca-bundle.pem",			     /* SUSE */
	"/etc/ssl/certs/ca-bundle.crt",			     /* Nix */
	"/etc/ssl/cert.pem",
};

static const char *const hashed_folders[] = {USUAL_FOLDER, "/etc/pki/tls/certs"};

/* What update-ca-certificates and its kin make the stores from, also if installed only later. */
static const struct {
	const char *sign, *folder;
} anchors[] = {
	{"/etc/apt", "/usr/local/share/ca-certificates"},
	{"/etc/apk", "/usr/local/share/ca-certificates"},
	{"/etc/pki/ca-trust", "/etc/pki/ca-trust/source/anchors"},
	{"/etc/pki/trust", "/etc/pki/trust/anchors"},
	{"/etc/ca-certificates/trust-source", "/etc/ca-certificates/trust-source/anchors"},
};

/* A distribution's JVMs have links to its one store. */
static const char *const java_homes[] = {"/usr/lib/jvm/*", "/usr/lib64/jvm/*", "/usr/java/*",
					 "/opt/java/*", "/opt/*"};
static const char *const java_stores[] = {"lib/security/cacerts", "lib/security/jssecacerts",
					  "jre/lib/security/cacerts"};

typedef void visitor(const struct trust *trust, const char *path);

/* A running container may put a FIFO there at any moment. */
static int open_store(const char *path)
{
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool stores_read(const char *path, struct byte_queue *contents)
{
	scoped_fd int fd = open_store(path);
	struct error ignored;
	struct stat file;
	size_t length;

	if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
		return false;
	scoped_memory char *bytes = file_read_fd(fd, MAX_STORE_BYTES, &length, &ignored);

	if (bytes)
		byte_queue_append(contents, bytes, length);
	return bytes && length;
}

bool stores_read_bundle(struct byte_queue *contents)
{
	for (size_t i = 0; i < ARRAY_LENGTH(bundles); i++)
		if (stores_read(bundles[i], contents))
			return true;
	return false;
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

/* By a rename, which spares an overlay the copying of the old file. */
static void put(const struct trust *trust, const char *folder, const char *name, struct span bytes,
		const struct stat *like)
{
	scoped_memory char *path = memory_printf("%s/%s", folder, name);
	scoped_memory char *draft = memory_printf("%s/.alcove-draft", folder);

	if (trust->open_up && !trust->open_up(folder))
		return;

	scoped_fd int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, like->st_mode);

	if (fd >= 0 && file_write_fd(fd, bytes.bytes, bytes.length) == 0 &&
	    fchown(fd, like->st_uid, like->st_gid) == 0 && rename(draft, path) == 0)
		return;
	warn("cannot write %s for the zone's CA", path);
	unlink(draft);
}

static void replace(const struct trust *trust, const char *path, const struct byte_queue *contents)
{
	scoped_memory char *real = realpath(path, NULL);
	struct stat old;

	if (!real || stat(real, &old) < 0)
		return;

	char *name = strrchr(real, '/');

	*name++ = '\0';
	put(trust, real, name, span_of(contents), &old);
}

static void create(const struct trust *trust, const char *folder, const char *name,
		   const char *text, mode_t mode)
{
	scoped_memory char *path = memory_printf("%s/%s", folder, name);
	struct error ignored;

	if (exists(path) || mounting_make_folder(folder, &ignored) < 0)
		return;

	scoped_memory char *real = realpath(folder, NULL);

	if (real)
		put(trust, real, name, (struct span){(const uint8_t *)text, strlen(text)},
		    &(struct stat){.st_mode = mode});
}

static bool holds(const struct byte_queue *store, const void *bytes, size_t length)
{
	return memmem(byte_queue_front(store), store->length, bytes, length);
}

static bool ends_with(const char *path, const char *text)
{
	scoped_fd int fd = open_store(path);
	ssize_t length = (ssize_t)strlen(text);
	scoped_memory char *end = memory_resize(NULL, length);

	return fd >= 0 && lseek(fd, -length, SEEK_END) >= 0 && read(fd, end, length) == length &&
	       !memcmp(end, text, length);
}

/* In a draft, nothing reads it meanwhile, and the overlay keeps its owner and mode. */
static void append(const char *path, const char *text)
{
	const char *gap = *text && !ends_with(path, "\n") ? "\n" : "";
	scoped_fd int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0 || dprintf(fd, "%s%s", gap, text) < 0)
		warn("cannot write %s for the zone's CA", path);
}

/* Returns whether it lacked the CA. Reading a whole bundle would be a tenth of a start. */
static bool add_to_bundle(const struct trust *trust, const char *path)
{
	scoped_bytes struct byte_queue bundle = {0};

	if (ends_with(path, trust->pem))
		return false;
	if (!trust->open_up) {
		append(path, trust->pem);
		return true;
	}
	if (!stores_read(path, &bundle) || holds(&bundle, trust->pem, strlen(trust->pem)))
		return false;
	if (byte_queue_front(&bundle)[bundle.length - 1] != '\n')
		byte_queue_append(&bundle, "\n", 1);
	byte_queue_append(&bundle, trust->pem, strlen(trust->pem));
	replace(trust, path, &bundle);
	return true;
}

static bool is_store(const char *path)
{
	struct stat file;

	return !stat(path, &file) && S_ISREG(file.st_mode) && file.st_size &&
	       file.st_size <= MAX_STORE_BYTES;
}

/* Returns whether any lacked it. */
static bool add_to_bundles(const struct trust *trust)
{
	bool has_bundle = false, has_added = false;

	for (size_t i = 0; i < ARRAY_LENGTH(bundles); i++) {
		if (!is_store(bundles[i]))
			continue;
		has_bundle = true;
		has_added |= add_to_bundle(trust, bundles[i]);
	}
	if (has_bundle || !trust->roots)
		return has_added;

	scoped_memory char *both = memory_printf("%s\n%s", trust->roots, trust->pem);

	create(trust, USUAL_FOLDER, USUAL_BUNDLE_NAME, both, 0644);
	return true;
}

struct span stores_map_bundle(const char *pem)
{
	const char *const *path = bundles, *const *end = bundles + ARRAY_LENGTH(bundles);
	struct stat file;

	while (path < end && !is_store(*path))
		path++;

	scoped_fd int fd = path < end && ends_with(*path, pem) ? open_store(*path) : -1;
	void *bytes = fstat(fd, &file) ? MAP_FAILED
				       : mmap(NULL, (size_t)file.st_size, PROT_READ,
					      MAP_PRIVATE | MAP_POPULATE, fd, 0);

	return bytes == MAP_FAILED ? (struct span){0} : (struct span){bytes, (size_t)file.st_size};
}

void stores_copy_bundles(const char *roots)
{
	bool has_bundle = false;

	for (size_t i = 0; i < ARRAY_LENGTH(bundles); i++) {
		if (!is_store(bundles[i]))
			continue;
		has_bundle = true;
		append(bundles[i], "");
	}
	if (!has_bundle)
		create(&(struct trust){0}, USUAL_FOLDER, USUAL_BUNDLE_NAME, roots, 0644);
}

static void add_to_folders(const struct trust *trust)
{
	for (size_t i = 0; i < ARRAY_LENGTH(hashed_folders); i++)
		if (exists(hashed_folders[i]))
			create(trust, hashed_folders[i], trust->hashed_name, trust->pem, 0644);
	for (size_t i = 0; i < ARRAY_LENGTH(anchors); i++)
		if (exists(anchors[i].sign))
			create(trust, anchors[i].folder, ANCHOR_NAME, trust->pem, 0644);
}

static void add_to_java_home(const struct trust *trust, const char *home)
{
	const struct span certificate = span_of(&trust->certificate);

	for (size_t i = 0; i < ARRAY_LENGTH(java_stores); i++) {
		scoped_memory char *path = memory_printf("%s/%s", home, java_stores[i]);
		scoped_bytes struct byte_queue store = {0}, wider = {0};

		if (!stores_read(path, &store) ||
		    holds(&store, certificate.bytes, certificate.length))
			continue;
		if (java_store_add(span_of(&store), certificate, &wider))
			replace(trust, path, &wider);
		else
			warnx("cannot add the zone's CA to %s: unknown format or password", path);
	}
}

/* The pattern's only star ends it. glob() would bring the name service into a static program. */
static void visit_matches(const struct trust *trust, const char *pattern, visitor *visit)
{
	scoped_memory char *folder = memory_printf("%s", pattern);
	char *start = strrchr(folder, '/');

	*start++ = '\0';

	DIR *listing = opendir(folder);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (*entry->d_name == '.' || strncmp(entry->d_name, start, strlen(start) - 1) != 0)
			continue;
		scoped_memory char *path = memory_printf("%s/%s", folder, entry->d_name);

		visit(trust, path);
	}
	closedir(listing);
}

static const char *find_variable(const struct spec *container, const char *name_and_sign)
{
	size_t position = 0, length = strlen(name_and_sign);
	const char *found = NULL;

	for (const char *each; (each = spec_next_of(container, &position, ALCOVE_SPEC_ENV));)
		if (!strncmp(each, name_and_sign, length))
			found = each + length;
	return found;
}

/* What the image has put on its PATH, such as a JDK, a venv or conda. */
static void visit_own_prefixes(const struct trust *trust, visitor *visit)
{
	scoped_memory char *path =
		memory_printf("%s", find_variable(trust->container, "PATH=") ?: "");
	char *rest = path;

	for (char *entry; (entry = strsep(&rest, ":"));) {
		const char *prefix = dirname(entry);

		if (*prefix == '/' && prefix[1] && strcmp(prefix, "/usr") != 0 &&
		    strcmp(prefix, "/usr/local") != 0)
			visit(trust, prefix);
	}
}

void stores_add_ca(const struct trust *trust)
{
	const char *java_home = find_variable(trust->container, "JAVA_HOME=");

	if (add_to_bundles(trust))
		add_to_folders(trust);
	for (size_t i = 0; i < ARRAY_LENGTH(java_homes); i++)
		visit_matches(trust, java_homes[i], add_to_java_home);
	if (java_home)
		add_to_java_home(trust, java_home);
	visit_own_prefixes(trust, add_to_java_home);
}

static void help_pip_in(const struct trust *trust, const char *packages)
{
	scoped_memory char *pip = memory_printf("%s/pip", packages);

	if (!exists(pip))
		return;
	create(trust, packages, "alcove_pip_cert.py", pip_helper, 0644);
	create(trust, packages, "alcove_pip_cert.pth", PIP_HOOK, 0644);
}

static void help_python(const struct trust *trust, const char *library)
{
	scoped_memory char *usual = memory_printf("%s/site-packages", library);
	scoped_memory char *debians = memory_printf("%s/dist-packages", library);

	help_pip_in(trust, usual);
	help_pip_in(trust, debians);
}

static void help_pythons(const struct trust *trust, const char *prefix)
{
	scoped_memory char *pattern = memory_printf("%s/lib/python3*", prefix);

	visit_matches(trust, pattern, help_python);
}

void stores_add_helpers(const struct trust *trust)
{
	help_pythons(trust, "/usr");
	help_pythons(trust, "/usr/local");
	visit_own_prefixes(trust, help_pythons);
	if (spec_find(trust->container, ALCOVE_SPEC_PRIVILEGED))
		create(trust, "/usr/local/sbin", "runc", runc_helper, 0755);
}
