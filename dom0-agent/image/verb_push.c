/*
 * push: the image as save would write it, by "Pushing blobs" and "Pushing manifests" of the OCI
 * distribution spec. The manifest goes last, so a push that fails changes no tag.
 */
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "image/catalog.h"
#include "image/export/parts.h"
#include "image/limits.h"
#include "image/reference.h"
#include "image/registry/client.h"
#include "image/verbs.h"

#define SMALL_ANSWER .fd = -1, .max_length = MIB

/* Returns 1, 0 or -1. */
static int has_blob(struct client *client, const struct digest *digest, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/blobs/%s", client->repository, digest->text);
	scoped_transfer struct transfer transfer = {SMALL_ANSWER, .wants_no_body = true};

	if (!client_ask(client, path, &transfer, error))
		return 1;
	return transfer.status == HTTP_NOT_FOUND ? 0 : -1;
}

static int upload_blob(struct client *client, const struct digest *digest,
		       const struct extent *bytes, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/blobs/uploads/", client->repository);
	scoped_transfer struct transfer opening = {SMALL_ANSWER, .form = ""};
	scoped_transfer struct transfer upload = {SMALL_ANSWER, .upload = bytes,
						  .content_type = "application/octet-stream"};

	if (client_ask(client, path, &opening, error))
		return -1;
	if (!opening.location)
		return error_set(error, EPROTO, "the registry named no place to upload to");

	scoped_memory char *url =
		memory_printf("%s%cdigest=%s", opening.location,
			      strchr(opening.location, '?') ? '&' : '?', digest->text);

	return client_ask(client, url, &upload, error);
}

static int push_layer(struct client *client, const struct part *part, struct error *error)
{
	const struct descriptor *blob = &part->layer.blob;
	int is_there = has_blob(client, &blob->digest, error);

	if (!is_there)
		dialogue_report(client->dialogue, "uploading", blob, 0);
	if (is_there < 0 || (!is_there && upload_blob(client, &blob->digest, &part->extent, error)))
		return -1;
	dialogue_report(client->dialogue, is_there ? "present" : "uploaded", blob, blob->size);
	return 0;
}

static int push_config(struct client *client, const struct parts *parts, struct error *error)
{
	scoped_memory char *text = parts_config_text(parts);
	struct digest digest = digest_of(text, strlen(text));
	scoped_fd int fd = spawn_memory_file(text, strlen(text), error);
	int is_there = fd < 0 ? -1 : has_blob(client, &digest, error);

	if (is_there)
		return is_there < 0 ? -1 : 0;
	return upload_blob(client, &digest, &(struct extent){.fd = fd, .size = strlen(text)},
			   error);
}

static int push_manifest(struct client *client, const struct parts *parts, const char *tag,
			 cJSON *summary, struct error *error)
{
	scoped_memory char *text = parts_manifest_text(parts);
	scoped_memory char *path = memory_printf("%s/manifests/%s", client->repository, tag);
	scoped_fd int fd = spawn_memory_file(text, strlen(text), error);
	struct extent bytes = {.fd = fd, .size = strlen(text)};
	scoped_transfer struct transfer upload = {SMALL_ANSWER, .upload = &bytes,
						  .content_type = MEDIA_OCI_MANIFEST};

	json_set_string(summary, "pushed_digest", digest_of(text, bytes.size).text);
	json_set_integer(summary, "manifest_bytes", (int64_t)bytes.size);
	return fd < 0 ? -1 : client_ask(client, path, &upload, error);
}

/* Returns its summary. Only the very name will do: the name says where the image goes. */
static cJSON *open_image(const struct store *store, const char *name, struct parts *parts,
			 struct error *error)
{
	scoped_catalog struct catalog catalog;
	bool is_by_name;

	if (catalog_open(&catalog, store, error))
		return NULL;

	const cJSON *record = catalog_find(&catalog, name, &is_by_name, error);

	if (record && strcmp(json_string(record, "name", ""), name) != 0) {
		error_set(error, ESRCH, "no image has the name '%s'; give it with 'alcove tag'",
			  name);
		return NULL;
	}
	if (!record || parts_open(parts, store, record, error))
		return NULL;
	parts_find_layers(parts, record);
	return catalog_summarise(record);
}

cJSON *verb_push(const struct arguments *arguments, struct error *error)
{
	scoped_parts struct parts parts = {0};
	struct reference_text name;
	struct reference reference;

	if (reference_parse_tag(arguments->operands[0], &name, error) ||
	    reference_parse(name.text, &reference, error))
		return NULL;

	scoped_json cJSON *summary = open_image(&arguments->store, name.text, &parts, error);

	if (!summary)
		return NULL;

	scoped_client struct client client;

	if (client_open(&client, arguments->settings_path, reference.registry, REGISTRY_PUSH,
			error) ||
	    (!parts.count && parts_squash(&parts, error)))
		return NULL;
	client.repository = reference.repository;
	client.dialogue = arguments->fd;
	for_each(part, parts)
		if (push_layer(&client, part, error))
			return NULL;
	if (push_config(&client, &parts, error) ||
	    push_manifest(&client, &parts, reference.tag, summary, error))
		return NULL;

	cJSON *summaries = cJSON_CreateArray();

	cJSON_AddItemToArray(summaries, cJSON_Duplicate(summary, true));
	return summaries;
}
