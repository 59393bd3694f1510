#include "image/registry/exchange.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/store.h"
#include "protocol/api.h"

#define HTTP_NO_CONTENT 204
#define HTTP_PARTIAL_CONTENT 206
/* libcurl names a redirect's target only once its body has been read, and some send a page. */
#define MAX_COMPLAINT_BYTES (4 << 20)
#define CONNECT_TIMEOUT_SECONDS 15L
#define STALL_TIMEOUT_SECONDS 30L
#define UPLOAD_STALL_SECONDS 300L
#define RECEIVE_BYTES (256L * 1024)

struct receiver {
	CURL *curl;
	struct transfer *transfer;
	uint64_t sent_bytes; /* of its upload */
	bool has_begun;
	size_t complaint_bytes; /* of an unsuccessful response */
	bool has_enough;	/* of those */
	struct error failure;
};

/* Each thread keeps its own, and with it its connections. */
static pthread_key_t handle_key;

static void release_handle(void *curl)
{
	curl_easy_cleanup(curl);
}

int http_init(struct error *error)
{
	if (curl_global_init(CURL_GLOBAL_DEFAULT) ||
	    pthread_key_create(&handle_key, release_handle))
		return error_set(error, EIO, "cannot start libcurl");
	return 0;
}

static CURL *get_handle(void)
{
	CURL *curl = pthread_getspecific(handle_key);

	if (!curl && (!(curl = curl_easy_init()) || pthread_setspecific(handle_key, curl)))
		abort();
	return curl;
}

int exchange_start_over(struct transfer *transfer, struct error *error)
{
	transfer->length = 0;
	return transfer->fd >= 0 && ftruncate(transfer->fd, 0) ? store_write_error(error) : 0;
}

static int keep(struct transfer *transfer, const char *data, size_t length, struct error *error)
{
	if (transfer->length + length > transfer->max_length)
		return error_set(error, EFBIG, "the server sent more than %" PRIu64 " bytes",
				 transfer->max_length);
	if (transfer->fd < 0) {
		transfer->body = memory_resize(transfer->body, transfer->length + length + 1);
		memcpy(transfer->body + transfer->length, data, length);
		transfer->body[transfer->length + length] = '\0';
	} else if (lseek(transfer->fd, (off_t)transfer->length, SEEK_SET) < 0 ||
		   file_write_fd(transfer->fd, data, length)) {
		return store_write_error(error);
	}
	transfer->length += length;
	return 0;
}

static size_t receive(char *data, size_t size, size_t count, void *context)
{
	struct receiver *receiver = context;
	struct transfer *transfer = receiver->transfer;
	size_t length = size * count;
	long status;

	curl_easy_getinfo(receiver->curl, CURLINFO_RESPONSE_CODE, &status);
	if (status != HTTP_OK && status != HTTP_PARTIAL_CONTENT) {
		size_t used = strlen(transfer->complaint),
		       room = sizeof(transfer->complaint) - used;

		(void)snprintf(transfer->complaint + used, room, "%.*s", (int)length, data);
		receiver->complaint_bytes += length;
		receiver->has_enough = receiver->complaint_bytes > MAX_COMPLAINT_BYTES;
		return receiver->has_enough ? 0 : length;
	}
	/* A server may ignore the range, and send the whole. */
	if (!receiver->has_begun && status == HTTP_OK &&
	    exchange_start_over(transfer, &receiver->failure))
		return 0;
	receiver->has_begun = true;
	return keep(transfer, data, length, &receiver->failure) ? 0 : length;
}

static size_t supply(char *data, size_t size, size_t count, void *context)
{
	struct receiver *receiver = context;
	const struct extent *upload = receiver->transfer->upload;
	size_t wanted = MIN(size * count, upload->size - receiver->sent_bytes);
	ssize_t length =
		pread(upload->fd, data, wanted, (off_t)(upload->offset + receiver->sent_bytes));

	if (length < 0) {
		error_from_errno(&receiver->failure, "cannot read what is to be sent");
		return CURL_READFUNC_ABORT;
	}
	receiver->sent_bytes += (uint64_t)length;
	return (size_t)length;
}

static int tick(void *context, curl_off_t total, curl_off_t now, curl_off_t upload_total,
		curl_off_t upload_now)
{
	struct transfer *transfer = context;

	(void)total, (void)now, (void)upload_total, (void)upload_now;
	return transfer->on_progress &&
	       !transfer->on_progress(transfer->context, transfer->length, false);
}

static struct curl_slist *add_header(struct curl_slist *list, const char *name, const char *value)
{
	scoped_memory char *line = value ? memory_printf("%s: %s", name, value) : NULL;

	if (line && !(list = curl_slist_append(list, line)))
		abort();
	return list;
}

static struct curl_slist *make_headers(const struct exchange *exchange)
{
	const struct transfer *transfer = exchange->transfer;
	scoped_memory char *range = memory_printf("bytes=%" PRIu64 "-", transfer->length);
	struct curl_slist *list = add_header(NULL, "Accept", transfer->accept);

	list = add_header(list, "Content-Type", transfer->content_type);
	list = add_header(list, "Range", transfer->length ? range : NULL);
	return add_header(list, "Authorization",
			  json_string(transfer->authorizations, transfer->answerer.text,
				      transfer->answerer.is_own ? transfer->authorization : NULL));
}

static void choose_route(CURL *curl, const struct exchange *exchange)
{
	const struct policy *policy = exchange->policy;
	long verifies = !policy_is_insecure(policy, exchange->host);

	curl_easy_setopt(curl, CURLOPT_URL, exchange->url);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, verifies);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 2 * verifies);
	/* The system's authorities still count, through libcurl's default folder of them. */
	if (policy->ca_file)
		curl_easy_setopt(curl, CURLOPT_CAINFO, policy->ca_file);
	/* Unless it is set, libcurl follows https_proxy, http_proxy and no_proxy. */
	curl_easy_setopt(curl, CURLOPT_PROXY,
			 policy_is_loopback(exchange->host) ? "" : policy->proxy);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
}

static void connect_receiver(CURL *curl, struct receiver *receiver)
{
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, RECEIVE_BYTES);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, receiver);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, tick);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, receiver->transfer);
}

static void choose_method(CURL *curl, struct receiver *receiver)
{
	const struct transfer *transfer = receiver->transfer;

	if (transfer->form)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, transfer->form);
	if (transfer->wants_no_body)
		curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
	if (!transfer->upload)
		return;
	curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
	curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)transfer->upload->size);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, supply);
	curl_easy_setopt(curl, CURLOPT_READDATA, receiver);
	/* A registry checks a large layer before it answers. */
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, UPLOAD_STALL_SECONDS);
}

/* Several of one name are joined, as HTTP defines. */
static char *copy_header(CURL *curl, const char *name)
{
	struct curl_header *header;
	char *joined = NULL;

	for (size_t i = 0; !curl_easy_header(curl, name, i, CURLH_HEADER, -1, &header); i++) {
		scoped_memory char *before = joined;

		joined = memory_printf("%s%s%s", i ? before : "", i ? ", " : "", header->value);
	}
	return joined;
}

static char *resolve_location(CURL *curl, const char *base)
{
	scoped_memory char *location = copy_header(curl, "Location");
	CURLU *url = curl_url();
	char *whole = NULL, *copy = NULL;

	if (location && !curl_url_set(url, CURLUPART_URL, base, 0) &&
	    !curl_url_set(url, CURLUPART_URL, location, 0) &&
	    !curl_url_set(url, CURLUPART_FRAGMENT, NULL, 0) &&
	    !curl_url_get(url, CURLUPART_URL, &whole, 0))
		copy = memory_printf("%s", whole);
	curl_free(whole);
	curl_url_cleanup(url);
	return copy;
}

static void read_response(CURL *curl, struct exchange *exchange)
{
	struct transfer *transfer = exchange->transfer;
	curl_off_t retry_after = 0;
	char *redirect = NULL;

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer->status);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
	curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
	exchange->retry_after_seconds = retry_after;
	exchange->redirect = redirect ? memory_printf("%s", redirect) : NULL;
	if (transfer->status == HTTP_PARTIAL_CONTENT)
		transfer->status = HTTP_OK;
	/* What is written is "created" or "accepted". */
	if (exchange->policy->is_for_push && transfer->status >= HTTP_OK &&
	    transfer->status <= HTTP_NO_CONTENT) {
		transfer->status = HTTP_OK;
		transfer->location = resolve_location(curl, exchange->url);
	}
	if (transfer->status == HTTP_OK)
		transfer->content_digest = copy_header(curl, "Docker-Content-Digest");
	if (transfer->status == HTTP_UNAUTHORIZED)
		transfer->challenge = copy_header(curl, "WWW-Authenticate");
}

static int report_failure(CURL *curl, CURLcode code, const char *detail, struct exchange *exchange,
			  struct error *error)
{
	const char *text = *detail ? detail : curl_easy_strerror(code);
	long tunnel_status = 0;
	curl_off_t request_time = 0;

	if (code == CURLE_ABORTED_BY_CALLBACK)
		return error_set(error, ECANCELED, "cancelled");
	if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
		return error_set(error, EACCES,
				 "cannot trust %s: %s; a private authority's certificate goes in "
				 "the registry's \"ca_file\" setting",
				 exchange->host, text);
	curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
	curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &request_time);

	bool has_connected = request_time && (!tunnel_status || tunnel_status == HTTP_OK) &&
			     code != CURLE_SSL_CONNECT_ERROR && code != CURLE_COULDNT_CONNECT;

	exchange->is_worth_retrying = has_connected || !exchange->transfer->is_first_contact;
	if (has_connected)
		return error_set(error, ECOMM, "the connection to %s broke: %s", exchange->host,
				 text);
	return error_set(
		error, ENOTCONN, "cannot reach %s: %s%s", exchange->host, text,
		code == CURLE_SSL_CONNECT_ERROR
			? "; if it speaks only plain HTTP, it needs the \"insecure\" setting"
			: "");
}

static void forget_response(struct transfer *transfer)
{
	free(transfer->challenge);
	free(transfer->content_digest);
	free(transfer->location);
	transfer->challenge = transfer->content_digest = transfer->location = NULL;
	*transfer->complaint = '\0';
	transfer->status = 0;
	if (transfer->fd < 0)
		transfer->length = 0;
}

int exchange_perform(struct exchange *exchange, struct error *error)
{
	CURL *curl = get_handle();
	struct receiver receiver = {.curl = curl, .transfer = exchange->transfer};
	char detail[CURL_ERROR_SIZE] = "";

	forget_response(exchange->transfer);

	struct curl_slist *headers = make_headers(exchange);

	choose_route(curl, exchange);
	connect_receiver(curl, &receiver);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "alcove/" ALCOVE_VERSION);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	choose_method(curl, &receiver);

	CURLcode code = curl_easy_perform(curl);
	bool has_failed = code && !receiver.has_enough;

	if (receiver.failure.code)
		*error = receiver.failure;
	else if (has_failed)
		report_failure(curl, code, detail, exchange, error);
	else
		read_response(curl, exchange);
	curl_easy_reset(curl);
	curl_slist_free_all(headers);
	return has_failed ? -1 : 0;
}
