#include "image/registry/http.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/registry/exchange.h"

#define HTTP_REQUEST_TIMEOUT 408
#define HTTP_RANGE_NOT_SATISFIABLE 416
#define HTTP_TOO_MANY_REQUESTS 429
#define HTTP_SERVER_ERROR 500

#define MAX_REDIRECTS 10
#define MAX_RETRIES 4 /* in a row that got no further */
#define FIRST_DELAY_MS 250
#define MAX_RETRY_AFTER_SECONDS 60
#define PAUSE_STEP_MS 100

/* Redirects carry signatures, so no message shows a whole URL. */
static int parse_origin(const char *url, struct origin *origin, struct error *error)
{
	CURLU *parsed = curl_url();
	char *scheme = NULL, *host = NULL, *port = NULL;
	int result = 0;

	if (curl_url_set(parsed, CURLUPART_URL, url, CURLU_DISALLOW_USER) ||
	    curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) ||
	    curl_url_get(parsed, CURLUPART_HOST, &host, 0) ||
	    (strcmp(scheme, "https") && strcmp(scheme, "http"))) {
		result = error_set(error, EPROTO,
				   "the registry named something that is no HTTP URL");
	} else {
		curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
		(void)snprintf(origin->host, sizeof(origin->host), "%s%s%s", host, port ? ":" : "",
			       port ? port : "");
		(void)snprintf(origin->text, sizeof(origin->text), "%s://%s", scheme, origin->host);
	}
	curl_free(scheme);
	curl_free(host);
	curl_free(port);
	curl_url_cleanup(parsed);
	return result;
}

static int visit(struct exchange *exchange, const char *url, struct error *error)
{
	struct origin own = {0}, origin = {0};

	if (parse_origin(exchange->transfer->url, &own, error) || parse_origin(url, &origin, error))
		return -1;
	if (strncmp(origin.text, "https:", strlen("https:")) != 0 &&
	    !policy_allows_plain_http(exchange->policy, origin.host))
		return error_set(error, EACCES,
				 "the registry points to %s over plain HTTP, which needs the "
				 "\"insecure\" setting for that host",
				 origin.host);
	origin.is_own = !strcasecmp(own.text, origin.text);
	exchange->transfer->answerer = origin;
	exchange->url = url;
	exchange->host = exchange->transfer->answerer.host;

	int result = exchange_perform(exchange, error);

	exchange->url = NULL;
	return result;
}

static int follow_redirects(struct exchange *exchange, struct error *error)
{
	for (int hops = 0; hops <= MAX_REDIRECTS; hops++) {
		scoped_memory char *url = exchange->redirect;

		exchange->redirect = NULL;
		if (visit(exchange, url ? url : exchange->transfer->url, error))
			return -1;
		if (!exchange->redirect || exchange->transfer->form)
			return 0;
	}
	return error_set(error, ELOOP, "the registry redirected over %d times", MAX_REDIRECTS);
}

static bool is_passing(long status)
{
	return status == HTTP_REQUEST_TIMEOUT || status == HTTP_TOO_MANY_REQUESTS ||
	       status == HTTP_RANGE_NOT_SATISFIABLE || status >= HTTP_SERVER_ERROR;
}

static int pause_for(const struct transfer *transfer, uint64_t delay_ms, struct error *error)
{
	uint64_t end_ms = clock_monotonic_ms() + delay_ms;

	for (bool is_first = true; clock_monotonic_ms() <= end_ms; is_first = false) {
		if (transfer->on_progress &&
		    !transfer->on_progress(transfer->context, transfer->length, is_first))
			return error_set(error, ECANCELED, "cancelled");
		poll(NULL, 0, PAUSE_STEP_MS);
	}
	return 0;
}

static int prepare_retry(const struct exchange *exchange, int retries, struct error *error)
{
	struct transfer *transfer = exchange->transfer;
	int64_t asked_seconds = exchange->retry_after_seconds;

	if (asked_seconds > MAX_RETRY_AFTER_SECONDS) {
		http_report_status(transfer, exchange->policy->name, error);
		return error_set(error, ECOMM, "%s; try again in %lld seconds", error->message,
				 (long long)asked_seconds);
	}
	if (transfer->status == HTTP_RANGE_NOT_SATISFIABLE && exchange_start_over(transfer, error))
		return -1;
	return pause_for(transfer, MAX(MAX(asked_seconds, 0) * 1000, FIRST_DELAY_MS << retries),
			 error);
}

int http_perform(const struct policy *policy, struct transfer *transfer, struct error *error)
{
	uint64_t furthest = transfer->length;

	for (int retries = 0;; retries++) {
		struct exchange exchange = {.policy = policy, .transfer = transfer};
		int result = follow_redirects(&exchange, error);

		free(exchange.redirect);
		if (transfer->fd >= 0 && transfer->length > furthest) {
			furthest = transfer->length;
			retries = 0;
		}
		if (retries == MAX_RETRIES ||
		    !(result ? exchange.is_worth_retrying : is_passing(transfer->status)))
			return result;
		if (prepare_retry(&exchange, retries, error))
			return -1;
	}
}

int http_report_status(const struct transfer *transfer, const char *server, struct error *error)
{
	scoped_json cJSON *body = cJSON_Parse(transfer->complaint);
	const char *reason = json_string(json_first(body, "errors"), "message", NULL);
	long status = transfer->status;
	int code = status == HTTP_NOT_FOUND ? ESRCH : ECOMM;

	if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
		code = EACCES;
	return error_set(error, code, "%s answered %ld%s%.200s%s", server, status,
			 reason ? " (" : "", reason ? reason : "", reason ? ")" : "");
}

char *http_escape(const char *text)
{
	char *escaped = curl_easy_escape(NULL, text, 0);

	if (!escaped)
		abort();

	char *copy = memory_printf("%s", escaped);

	curl_free(escaped);
	return copy;
}

void http_release(struct transfer *transfer)
{
	free(transfer->body);
	free(transfer->challenge);
	free(transfer->content_digest);
	free(transfer->location);
}
