#include "init/trust/traces.h"

#include <nettle/base64.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/trust/java_store.h"

#define DASHES "-----"
#define PEM_BEGIN "-----BEGIN "
#define PEM_END "-----END "

bool traces_is_own_name(const char *path)
{
	static const char *const starts[] = {"alcove-zone.crt", "alcove-zone.pem",
					     "alcove_pip_cert."};

	for (size_t i = 0; i < ARRAY_LENGTH(starts); i++)
		if (!strncmp(basename(path), starts[i], strlen(starts[i])))
			return true;
	return false;
}

/* A "TRUSTED CERTIFICATE" has more after the certificate itself. */
static bool encodes(const char *text, size_t length, struct span certificate)
{
	scoped_memory uint8_t *bytes = memory_zeroed(length + 1);
	struct base64_decode_ctx decoder;
	size_t decoded;

	base64_decode_init(&decoder);
	return base64_decode_update(&decoder, &decoded, bytes, length, text) &&
	       decoded >= certificate.length &&
	       !memcmp(bytes, certificate.bytes, certificate.length);
}

/* Returns what follows the block's last line, or NULL if the block is not that certificate. */
static const char *skip_block(const char *begin, struct span certificate)
{
	const char *label = begin + strlen(PEM_BEGIN), *body = label + strcspn(label, "-");
	size_t dashes = strspn(body, "-"), length = strcspn(body + dashes, "-");
	const char *end = body + dashes + length;

	if (strncmp(end, PEM_END, strlen(PEM_END)) != 0 ||
	    !encodes(body + dashes, length, certificate))
		return NULL;
	end += strlen(PEM_END);
	end += strcspn(end, "-\n");
	end += MIN(strspn(end, "-"), strlen(DASHES));
	end += *end == '\r';
	return end + (*end == '\n');
}

static bool remove_from_text(struct span file, struct span certificate, struct byte_queue *result)
{
	scoped_memory char *text = memcpy(memory_zeroed(file.length + 1), file.bytes, file.length);
	const char *kept = text;

	for (const char *at = text; (at = strstr(at, PEM_BEGIN));) {
		const char *after = skip_block(at, certificate);

		if (after) {
			byte_queue_append(result, kept, (size_t)(at - kept));
			kept = after;
		}
		at = after ?: at + 1;
	}
	if (kept != text)
		byte_queue_append(result, kept, strlen(kept));
	return kept != text;
}

/* In any other binary file, such as an archive, a cut would do damage. */
bool traces_remove(struct span file, struct span certificate, struct byte_queue *result)
{
	if (!file.length)
		return false;
	if (memmem(file.bytes, file.length, certificate.bytes, certificate.length) &&
	    (file.length == certificate.length || java_store_remove(file, certificate, result)))
		return true;
	return !memchr(file.bytes, 0, file.length) && remove_from_text(file, certificate, result);
}
