#include "gateway/interceptor/aws.h"

#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/interceptor/sigv4.h"
#include "policy/request_path.h"

#define PAYLOAD_HEADER "x-amz-content-sha256"

static bool is_presigned_with(const struct fields *head, const char *placeholder)
{
	const char *mark = strchr(fields_get(head, ":path"), '?');
	scoped_memory char *query = mark ? memory_printf("%s", mark + 1) : NULL;

	for (char *rest = query, *name, *value; request_path_next_parameter(&rest, &name, &value);)
		if ((!strcmp(name, "X-Amz-Credential") || !strcmp(name, "AWSAccessKeyId")) &&
		    strstr(value, placeholder))
			return true;
	return false;
}

bool aws_is_signed_with(const struct fields *head, const char *placeholder)
{
	const char *authorization = fields_get(head, "authorization") ?: "";

	return (!strncmp(authorization, "AWS", 3) && strstr(authorization, placeholder)) ||
	       is_presigned_with(head, placeholder);
}

/* Any other kind has signatures inside the body. */
static bool is_plain_payload(const char *kind)
{
	return (strspn(kind, HEX_DIGITS) == DIGEST_HEX_LENGTH && !kind[DIGEST_HEX_LENGTH]) ||
	       !strcmp(kind, "UNSIGNED-PAYLOAD") ||
	       !strcmp(kind, "STREAMING-UNSIGNED-PAYLOAD-TRAILER");
}

const char *aws_find_obstacle(const struct fields *head, const char *placeholder)
{
	const char *authorization = fields_get(head, "authorization") ?: "";
	const char *payload = fields_get(head, PAYLOAD_HEADER);
	struct sigv4_claim claim;

	if (is_presigned_with(head, placeholder))
		return "a presigned URL; make the call itself";
	if (!strncmp(authorization, "AWS4-ECDSA", strlen("AWS4-ECDSA")))
		return "a request with SigV4a; use an endpoint of one region";
	if (fields_count(head, "authorization") != 1 || fields_count(head, PAYLOAD_HEADER) > 1 ||
	    !sigv4_read_claim(authorization, &claim) || strcmp(claim.key_id, placeholder) != 0)
		return "a request that is not well-formed SigV4";
	if (payload && !is_plain_payload(payload))
		return "a body of signed chunks or events; turn off the client's payload signing";
	return NULL;
}

bool aws_needs_body(const struct fields *head)
{
	return !fields_get(head, PAYLOAD_HEADER);
}

/* As S3 shows the canonical request in a SignatureDoesNotMatch: "41 42 43". To be freed. */
static char *spell_bytes(const char *text)
{
	char *spelling = memory_zeroed(3 * strlen(text) + 1), *end = spelling;

	for (; *text; text++)
		end += sprintf(end, end == spelling ? "%02x" : " %02x", (unsigned char)*text);
	return spelling;
}

void aws_hide_key(const struct grant *grant, struct scrubber *scrubber)
{
	scoped_aws_key struct aws_key key;

	if (!aws_key_parse(grant->value, &key))
		return;
	scrubber_add_secret(scrubber, key.secret, grant->placeholder);
	if (key.token)
		scrubber_add_secret(scrubber, key.token, grant->placeholder);
}

/* The time is the gateway's, or the zone could have a signature made for after its grant's end. */
void aws_sign(struct fields *head, const struct grant *grant, const struct byte_queue *body,
	      struct answer *answer, int64_t now_ms)
{
	struct digest digest = digest_of(body->length ? byte_queue_front(body) : "", body->length);
	scoped_aws_key struct aws_key key;
	struct sigv4_claim claim;

	if (!aws_key_parse(grant->value, &key) ||
	    !sigv4_read_claim(fields_get(head, "authorization") ?: "", &claim))
		return;

	struct sigv4_signature signature =
		sigv4_sign(head, &claim, &key,
			   fields_get(head, PAYLOAD_HEADER) ?: digest_hex(&digest), now_ms / 1000);

	scrubber_add_text(&answer->scrubber, signature.text, grant->placeholder);
	/* The key may have been replaced while the body was awaited. */
	aws_hide_key(grant, &answer->scrubber);
	if (key.token)
		answer->hidden_in_errors = spell_bytes(key.token);
}
