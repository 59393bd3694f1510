/* From an OCI or Docker index or manifest to the one image in it that a zone can run. */
#ifndef ALCOVE_IMAGE_MANIFEST_H
#define ALCOVE_IMAGE_MANIFEST_H

#include "base/digest.h"
#include "base/json.h"

#define MEDIA_OCI_INDEX "application/vnd.oci.image.index.v1+json"
#define MEDIA_OCI_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define MEDIA_OCI_CONFIG "application/vnd.oci.image.config.v1+json"
#define MEDIA_OCI_LAYER "application/vnd.oci.image.layer.v1.tar"
#define MEDIA_DOCKER_INDEX "application/vnd.docker.distribution.manifest.list.v2+json"
#define MEDIA_DOCKER_MANIFEST "application/vnd.docker.distribution.manifest.v2+json"
#define MEDIA_DOCKER_CONFIG "application/vnd.docker.container.image.v1+json"

struct descriptor {
	struct digest digest;
	uint64_t size;
};

struct layer {
	struct descriptor blob;
	struct digest diff_id; /* of the tar file inside */
};

#define scoped_image __attribute__((cleanup(image_release)))

struct image {
	struct digest digest; /* its manifest's */
	struct digest source; /* the outermost index's, or the same */
	struct descriptor config;
	char *config_text;
	char *created; /* may be NULL */
	struct layer *layers;
	size_t layer_count;
};

/* Where documents come from. The text is to be freed; the caller checks it. */
struct document_source {
	char *(*fetch)(void *context, const struct descriptor *descriptor, bool is_manifest,
		       size_t *length, struct error *error);
	void *context;
};

/* Each fails with ENOEXEC, naming the platforms it saw, if none of them is linux/amd64. */
int manifest_select(const struct document_source *source, const char *text, size_t length,
		    struct image *image, struct error *error);
int manifest_select_among(const struct document_source *source, const cJSON *descriptors,
			  struct image *image, struct error *error);

int manifest_check_count(const cJSON *array, int limit, const char *things, struct error *error);

/* For an image that comes with no manifest. A new one lists no layers yet. */
cJSON *manifest_make(const char *config, size_t length);
cJSON *manifest_make_descriptor(const char *type, const char *digest, uint64_t size);
int manifest_read_made(const char *manifest, const char *config, struct image *image,
		       struct error *error);

void image_release(struct image *image);

#endif
