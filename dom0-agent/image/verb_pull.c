/* The verbs that talk to a registry: pull and login. */
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "image/import.h"
#include "image/limits.h"
#include "image/reference.h"
#include "image/registry/client.h"
#include "image/registry/download.h"
#include "image/verbs.h"

#define MANIFEST_TYPES                                                                             \
	MEDIA_OCI_INDEX ", " MEDIA_OCI_MANIFEST ", " MEDIA_DOCKER_INDEX ", " MEDIA_DOCKER_MANIFEST

struct pull {
	struct client *client;
	struct import *import;
};

static int get_manifest(struct client *client, const char *version, struct transfer *transfer,
			struct error *error)
{
	scoped_memory char *path = memory_printf("%s/manifests/%s", client->repository, version);

	*transfer = (struct transfer){
		.accept = MANIFEST_TYPES, .fd = -1, .max_length = MAX_DOCUMENT_BYTES};
	if (client_ask(client, path, transfer, error))
		return -1;
	return transfer->length ? 0
				: error_set(error, EPROTO, "the registry sent an empty manifest");
}

static char *fetch_document(void *context, const struct descriptor *descriptor, bool is_manifest,
			    size_t *length, struct error *error)
{
	const struct pull *pull = context;
	scoped_transfer struct transfer transfer = {0};
	struct extent extent;

	if (is_manifest) {
		if (get_manifest(pull->client, descriptor->digest.text, &transfer, error))
			return NULL;
		*length = transfer.length;
		return memcpy(memory_zeroed(*length + 1), transfer.body, *length);
	}
	if (download_config(pull->client, pull->import->store, descriptor, &extent, error))
		return NULL;
	import_hold(pull->import, extent.fd);
	*length = extent.size;
	return extent_read_document(&extent, error);
}

static int open_layers(void *context, const struct image *image, struct extent *extents,
		       struct error *error)
{
	const struct pull *pull = context;

	if (download_layers(pull->client, pull->import->store, image, extents, error))
		return -1;
	/* The caller closes its own before the image is listed. */
	for (size_t i = 0; i < image->layer_count; i++)
		import_hold(pull->import, dup(extents[i].fd));
	dialogue_report(pull->client->dialogue, "flattening",
			&(struct descriptor){.digest = image->source}, 0);
	return 0;
}

/* For a tag, the registry's own word at least shows up damage on the way. */
static int check_manifest(const struct reference *reference, const struct transfer *transfer,
			  struct error *error)
{
	struct digest actual = digest_of(transfer->body, transfer->length);
	struct digest expected = reference->digest;

	if (!*expected.text &&
	    (!transfer->content_digest || strstr(transfer->body, "\"fsLayers\"") ||
	     digest_parse(transfer->content_digest, &expected, error)))
		return 0;
	return digest_expect(&expected, &actual, error) ? error_wrap(error, "its manifest") : 0;
}

static int pull_image(struct pull *pull, const struct reference *reference, struct error *error)
{
	const char *version = *reference->digest.text ? reference->digest.text : reference->tag;
	scoped_transfer struct transfer transfer = {0};
	scoped_image struct image image = {0};

	if (get_manifest(pull->client, version, &transfer, error) ||
	    check_manifest(reference, &transfer, error) ||
	    manifest_select(&(struct document_source){fetch_document, pull}, transfer.body,
			    transfer.length, &image, error))
		return -1;
	return import_add(pull->import, reference_format(reference).text, &image,
			  &(struct layer_source){open_layers, pull, .is_remote = true}, error);
}

static bool is_resumable(const struct error *error)
{
	return error->code == ECOMM || error->code == ENOTCONN || error->code == EACCES ||
	       error->code == ESRCH;
}

cJSON *verb_pull(const struct arguments *arguments, struct error *error)
{
	struct reference reference;

	if (reference_parse(arguments->operands[0], &reference, error))
		return NULL;

	scoped_client struct client client;

	if (client_open(&client, arguments->settings_path, reference.registry, REGISTRY_PULL,
			error))
		return NULL;
	client.repository = reference.repository;
	client.dialogue = arguments->fd;

	scoped_import struct import import = import_begin(&arguments->store);

	if (!pull_image(&(struct pull){&client, &import}, &reference, error))
		return import_commit(&import, error);
	import.keeps_downloads = is_resumable(error);
	return NULL;
}

cJSON *verb_login(const struct arguments *arguments, struct error *error)
{
	char registry[REGISTRY_NAME_BYTES];

	if (registry_name_parse(arguments->operands[0], registry, error))
		return NULL;

	scoped_transfer struct transfer transfer = {.fd = -1, .max_length = MIB};
	scoped_client struct client client;

	if (client_open(&client, arguments->settings_path, registry, REGISTRY_PULL, error))
		return NULL;
	client.dialogue = arguments->fd;
	if (client_ask(&client, "", &transfer, error))
		return NULL;
	return cJSON_CreateString(client.policy.name);
}
