/* The numbers of fields are those of SPIFFE's workloadapi.proto, and of google.protobuf.Struct. */
#include "init/identity/workload_api.h"

#include <fcntl.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "base/byte_queue.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "init/identity/grpc.h"
#include "init/identity/identity.h"

#define SERVICE "/SpiffeWorkloadAPI/"
#define BACKLOG 128

#define scoped_message __attribute__((cleanup(byte_queue_clear)))

static bool append(pb_ostream_t *stream, const pb_byte_t *bytes, size_t length)
{
	byte_queue_append(stream->state, bytes, length);
	return true;
}

/* Writing to it cannot fail. */
static pb_ostream_t begin_field(struct byte_queue *message, uint32_t field, pb_wire_type_t type)
{
	pb_ostream_t stream = {.callback = append, .state = message, .max_size = SIZE_MAX};

	pb_encode_tag(&stream, type, field);
	return stream;
}

static void protobuf_add_bytes(struct byte_queue *message, uint32_t field, const void *bytes,
			       size_t length)
{
	pb_ostream_t stream = begin_field(message, field, PB_WT_STRING);

	pb_encode_string(&stream, bytes, length);
}

static void protobuf_add_text(struct byte_queue *message, uint32_t field, const char *text)
{
	protobuf_add_bytes(message, field, text, strlen(text));
}

static void protobuf_add_double(struct byte_queue *message, uint32_t field, double number)
{
	pb_ostream_t stream = begin_field(message, field, PB_WT_64BIT);

	pb_encode_fixed64(&stream, &number);
}

static void protobuf_add_message(struct byte_queue *message, uint32_t field,
				 const struct byte_queue *inner)
{
	protobuf_add_bytes(message, field, byte_queue_front(inner), inner->length);
}

static bool read_text(pb_istream_t *stream, const char *end, struct byte_queue *words)
{
	uint32_t length;

	if (!pb_decode_varint32(stream, &length))
		return false;

	const char *text = end - stream->bytes_left;

	if (!pb_read(stream, NULL, length) || memchr(text, '\0', length))
		return false;
	byte_queue_append(words, text, length);
	byte_queue_append(words, "", 1);
	return true;
}

/* Appends each string that the field has to words, with a NUL after it. Returns how many, or -1 if
 * the message is malformed or one of them holds a NUL. */
static int protobuf_read_texts(const struct byte_queue *message, uint32_t field,
			       struct byte_queue *words)
{
	if (!message->length)
		return 0;

	const char *bytes = byte_queue_front(message);
	pb_istream_t stream = pb_istream_from_buffer((const pb_byte_t *)bytes, message->length);
	int count = 0;

	while (stream.bytes_left) {
		pb_wire_type_t type;
		uint32_t found;
		bool has_ended;

		if (!pb_decode_tag(&stream, &type, &found, &has_ended))
			return -1;
		if (found != field ? !pb_skip_field(&stream, type)
				   : type != PB_WT_STRING ||
					     !read_text(&stream, bytes + message->length, words))
			return -1;
		count += found == field;
	}
	return count;
}

enum {
	RESPONSE_SVIDS = 1
};
enum {
	SVID_ID = 1,
	SVID_DOCUMENT = 2,
	SVID_KEY = 3,
	SVID_BUNDLE = 4
};
enum {
	JWT_BUNDLES = 1,
	X509_BUNDLES = 2
};
enum {
	REQUEST_AUDIENCE = 1,
	REQUEST_ID = 2,
	REQUEST_TOKEN = 2
};
enum {
	VALIDATED_ID = 1,
	VALIDATED_CLAIMS = 2
};
enum {
	MAP_KEY = 1,
	MAP_VALUE = 2
};
enum {
	STRUCT_FIELDS = 1,
	LIST_VALUES = 1
};
enum {
	VALUE_NUMBER = 2,
	VALUE_STRING = 3,
	VALUE_LIST = 6
};

/* Adds the DER of each PEM block, end to end. The agent wrote them, so they are well-formed. */
static void add_der(struct byte_queue *message, uint32_t field, enum alcove_spec_tag tag)
{
	scoped_memory char *pem = memory_printf("%s", identity_field(tag));
	scoped_message struct byte_queue der = {0};
	char *rest = pem;

	for (const char *line; (line = strsep(&rest, "\n"));) {
		scoped_memory char *bytes = base64_decode_text(line);

		if (bytes)
			byte_queue_append(&der, bytes, strcspn(line, "=") * 3 / 4);
	}
	protobuf_add_message(message, field, &der);
}

static void reply_with(struct grpc_call *call, uint32_t field, const struct byte_queue *item)
{
	scoped_message struct byte_queue response = {0};

	protobuf_add_message(&response, field, item);
	grpc_reply(call, &response);
}

static void fetch_svid(struct grpc_call *call, const struct byte_queue *request)
{
	scoped_message struct byte_queue svid = {0};

	(void)request;
	protobuf_add_text(&svid, SVID_ID, identity_field(ALCOVE_SPEC_SPIFFE_ID));
	add_der(&svid, SVID_DOCUMENT, ALCOVE_SPEC_SVID);
	add_der(&svid, SVID_KEY, ALCOVE_SPEC_SVID_KEY);
	add_der(&svid, SVID_BUNDLE, ALCOVE_SPEC_BUNDLE);
	reply_with(call, RESPONSE_SVIDS, &svid);
}

static void add_trust_domain_key(struct byte_queue *entry)
{
	const char *id = identity_field(ALCOVE_SPEC_SPIFFE_ID);

	protobuf_add_bytes(entry, MAP_KEY, id,
			   (size_t)(strchrnul(id + strlen("spiffe://"), '/') - id));
}

static void fetch_x509_bundles(struct grpc_call *call, const struct byte_queue *request)
{
	scoped_message struct byte_queue entry = {0};

	(void)request;
	add_trust_domain_key(&entry);
	add_der(&entry, MAP_VALUE, ALCOVE_SPEC_BUNDLE);
	reply_with(call, X509_BUNDLES, &entry);
}

static void fetch_jwt_bundles(struct grpc_call *call, const struct byte_queue *request)
{
	scoped_message struct byte_queue entry = {0};

	(void)request;
	add_trust_domain_key(&entry);
	protobuf_add_text(&entry, MAP_VALUE, identity_field(ALCOVE_SPEC_JWT_BUNDLE));
	reply_with(call, JWT_BUNDLES, &entry);
}

static bool pass_on_failure(struct grpc_call *call, const struct spec *answer)
{
	const char *refusal = spec_find(answer, ALCOVE_SPEC_REFUSAL);
	const char *outage = spec_find(answer, ALCOVE_SPEC_OUTAGE);

	if (refusal || outage)
		grpc_fail(call, refusal ? GRPC_INVALID_ARGUMENT : GRPC_UNAVAILABLE,
			  refusal ?: outage);
	return refusal || outage;
}

static void ask(struct grpc_call *call, enum alcove_question_kind kind,
		const struct byte_queue *words, question_callback *callback)
{
	if (words->length > ALCOVE_QUESTION_BYTES)
		grpc_fail(call, GRPC_INVALID_ARGUMENT, "the request is too long");
	else
		identity_ask(kind, byte_queue_front(words), words->length, callback, call);
}

static void take_token(void *call, const struct spec *answer)
{
	scoped_message struct byte_queue svid = {0};

	if (pass_on_failure(call, answer))
		return;
	protobuf_add_text(&svid, SVID_ID, spec_find(answer, ALCOVE_SPEC_SPIFFE_ID));
	protobuf_add_text(&svid, SVID_DOCUMENT, spec_find(answer, ALCOVE_SPEC_TOKEN));
	reply_with(call, RESPONSE_SVIDS, &svid);
}

/* Checking the ID is a courtesy: the agent issues this zone's, whatever is asked. */
static void fetch_token(struct grpc_call *call, const struct byte_queue *request)
{
	scoped_message struct byte_queue audiences = {0};
	scoped_message struct byte_queue ids = {0};

	if (protobuf_read_texts(request, REQUEST_AUDIENCE, &audiences) < 1 ||
	    protobuf_read_texts(request, REQUEST_ID, &ids) < 0)
		grpc_fail(call, GRPC_INVALID_ARGUMENT,
			  "the request must be well-formed, and name an audience");
	else if (ids.length > 1 &&
		 strcmp(byte_queue_front(&ids), identity_field(ALCOVE_SPEC_SPIFFE_ID)) != 0)
		grpc_fail(call, GRPC_PERMISSION_DENIED, "that is not this zone's SPIFFE ID");
	else
		ask(call, ALCOVE_ASK_TOKEN, &audiences, take_token);
}

/* The name ends at the end of the text, or at a '='. */
static void add_claim(struct byte_queue *claims, const char *name, const struct byte_queue *value)
{
	scoped_message struct byte_queue entry = {0};

	protobuf_add_bytes(&entry, MAP_KEY, name, strcspn(name, "="));
	protobuf_add_message(&entry, MAP_VALUE, value);
	protobuf_add_message(claims, STRUCT_FIELDS, &entry);
}

static void add_claims(struct byte_queue *claims, const struct spec *answer)
{
	scoped_message struct byte_queue audiences = {0};
	scoped_message struct byte_queue list = {0};
	enum alcove_spec_tag tag;
	size_t position = 0;

	for (const char *text; (text = spec_next(answer, &position, &tag));) {
		scoped_message struct byte_queue value = {0};

		if (tag == ALCOVE_SPEC_CLAIM_AUDIENCE) {
			protobuf_add_text(&value, VALUE_STRING, text);
			protobuf_add_message(&audiences, LIST_VALUES, &value);
		} else if (tag == ALCOVE_SPEC_CLAIM_TEXT) {
			protobuf_add_text(&value, VALUE_STRING, strchr(text, '=') + 1);
			add_claim(claims, text, &value);
		} else if (tag == ALCOVE_SPEC_CLAIM_NUMBER) {
			protobuf_add_double(&value, VALUE_NUMBER,
					    (double)strtoll(strchr(text, '=') + 1, NULL, 10));
			add_claim(claims, text, &value);
		}
	}
	protobuf_add_message(&list, VALUE_LIST, &audiences);
	add_claim(claims, "aud", &list);
}

static void take_validation(void *call, const struct spec *answer)
{
	scoped_message struct byte_queue claims = {0};
	scoped_message struct byte_queue response = {0};

	if (pass_on_failure(call, answer))
		return;
	add_claims(&claims, answer);
	protobuf_add_text(&response, VALIDATED_ID, spec_find(answer, ALCOVE_SPEC_SPIFFE_ID));
	protobuf_add_message(&response, VALIDATED_CLAIMS, &claims);
	grpc_reply(call, &response);
}

static void validate_token(struct grpc_call *call, const struct byte_queue *request)
{
	scoped_message struct byte_queue words = {0};

	if (protobuf_read_texts(request, REQUEST_AUDIENCE, &words) != 1 ||
	    protobuf_read_texts(request, REQUEST_TOKEN, &words) != 1)
		grpc_fail(call, GRPC_INVALID_ARGUMENT,
			  "the request must have one audience and one token");
	else
		ask(call, ALCOVE_ASK_VALIDATE, &words, take_validation);
}

int workload_api_prepare(struct error *error)
{
	static const struct grpc_method methods[] = {
		{SERVICE "FetchX509SVID", fetch_svid, true},
		{SERVICE "FetchX509Bundles", fetch_x509_bundles, true},
		{SERVICE "FetchJWTBundles", fetch_jwt_bundles, true},
		{SERVICE "FetchJWTSVID", fetch_token, false},
		{SERVICE "ValidateJWTSVID", validate_token, false},
		{0},
	};
	static const struct grpc_service service = {methods, "workload.spiffe.io",
						    identity_forget_question};
	struct sockaddr_un address = spawn_socket_address(run_folder_fd(), WORKLOAD_API_SOCKET);
	scoped_fd int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, BACKLOG) < 0)
		return error_from_errno(error, "cannot listen for the Workload API");
	grpc_start(take_fd(&listener), &service);
	return 0;
}

void workload_api_withdraw(void)
{
	unlinkat(run_folder_fd(), WORKLOAD_API_SOCKET, 0);
}
