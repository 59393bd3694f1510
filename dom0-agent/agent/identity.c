#include "agent/identity.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "agent/audit.h"
#include "agent/identity/issue.h"
#include "agent/identity/measure.h"
#include "agent/reaper.h"
#include "agent/run.h"
#include "agent/store.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

/* The agent's time is not under a zone's CPU limit, so after a burst the zone's questions wait. */
#define QUESTION_INTERVAL_MS 20
#define BURST_MS (100 * QUESTION_INTERVAL_MS)

struct identity_link {
	struct zone *zone;
	uint64_t serial; /* of the run */
	int fd;
	struct digest kernel;
	uint64_t paid_until_ms;
};

static pthread_mutex_t keys_lock = PTHREAD_MUTEX_INITIALIZER;
static struct keyring keyring; /* it has no keys while their file cannot be read */
static struct identity_settings settings;
static int keys_folder = -1;

static void *serve(void *argument);

static int64_t now_seconds(void)
{
	return timestamp_now() / 1000;
}

bool identity_is_enabled(void)
{
	return keys_folder >= 0;
}

static int open_keys(struct error *error)
{
	if (!keyring_open(&keyring, &settings, keys_folder, now_seconds(), error))
		return 0;
	keyring_close(&keyring);
	return error_wrap(error, "cannot issue identities");
}

int identity_start(struct error *error)
{
	if (host.settings.identity.is_disabled)
		return 0;

	settings = identity_settings_complete(&host.settings.identity);
	keys_folder = open(HOST_STATE_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (keys_folder < 0)
		return error_from_errno(error, "cannot open " HOST_STATE_FOLDER);
	if (!open_keys(error))
		return 0;
	if (error->code != KEYRING_UNREADABLE && error->code != ENOSPC)
		return -1;
	/* The zones that run still need an agent. Each use of the keys tries again. */
	warnx("%s", error->message);
	return 0;
}

char *identity_spiffe_id(const struct zone *zone)
{
	const cJSON *engine = config_engine(zone->config);

	if (!identity_is_enabled())
		return NULL;
	if (json_get(engine, "pod"))
		return memory_printf("spiffe://%s/ns/%s/pod/%s", settings.trust_domain,
				     json_string(engine, "namespace", ""),
				     json_string(engine, "pod", ""));
	return memory_printf("spiffe://%s/zone/%s", settings.trust_domain, zone->name);
}

struct keyring *identity_lock_keys(struct error *error)
{
	if (!identity_is_enabled()) {
		error_set(error, ENOTSUP,
			  "identities are turned off by identity.enabled in " SETTINGS_PATH);
		return NULL;
	}
	pthread_mutex_lock(&keys_lock);
	if (!keyring.published.count && open_keys(error)) {
		pthread_mutex_unlock(&keys_lock);
		return NULL;
	}
	if (keyring_review(&keyring, now_seconds(), error))
		warnx("going on with the old signing keys: %s", error->message);
	return &keyring;
}

void identity_unlock_keys(struct keyring **ring)
{
	if (*ring)
		pthread_mutex_unlock(&keys_lock);
}

static int issue(const struct identity_link *link, const struct alcove_question *question,
		 struct issuance *issuance, struct error *error)
{
	const struct zone *zone = link->zone;
	scoped_memory char *id = identity_spiffe_id(zone),
			   *policy = measure_policy_text(zone, error);

	if (!policy)
		return -1;

	struct digest policy_digest = digest_of(policy, strlen(policy));
	struct bearer bearer = {id,
				zone->id,
				link->kernel.text,
				json_string(zone->image, "digest", ""),
				policy_digest.text,
				json_get(zone->config, "audiences")};
	scoped_keyring struct keyring *ring = identity_lock_keys(error);

	return ring ? issue_answer(ring, &bearer, question, now_seconds(), issuance, error) : -1;
}

static bool send_fields(const struct identity_link *link, const struct spec *fields)
{
	return send(link->fd, fields->bytes, fields->length, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

static bool send_failure(const struct identity_link *link, enum alcove_spec_tag tag,
			 const char *text)
{
	__attribute__((cleanup(spec_free))) struct spec fields = {0};

	spec_add(&fields, tag, text);
	return send_fields(link, &fields);
}

/* The record comes first, so that no crash leaves a zone with an identity that the log lacks. */
static bool answer(const struct identity_link *link, const struct alcove_question *question)
{
	__attribute__((cleanup(issuance_release))) struct issuance issuance = {0};
	struct error error;

	if (issue(link, question, &issuance, &error))
		return send_failure(link,
				    error.code == EINVAL ? ALCOVE_SPEC_REFUSAL : ALCOVE_SPEC_OUTAGE,
				    error.message);
	for (cJSON *record; (record = cJSON_DetachItemFromArray(issuance.records, 0));)
		audit_record_identity(link->zone, record);
	return send_fields(link, &issuance.answer);
}

static struct identity_link *open_link(struct zone *zone, int fd, const struct digest *kernel)
{
	struct identity_link *link = memory_zeroed(sizeof(*link));

	*link = (struct identity_link){zone_reference(zone), zone->run.serial, fd, *kernel, 0};
	return link;
}

/* The caller has a reference to the zone if it holds its lock. */
static void close_link(struct identity_link *link)
{
	close(link->fd);
	zone_unreference(link->zone);
	free(link);
}

static void await_question(struct identity_link *link)
{
	struct error error;

	if (!reaper_watch(link->fd, serve, link, &error))
		return;
	warnx("zone %s cannot renew its identity: %s", link->zone->name, error.message);
	close_link(link);
}

static void keep_pace(struct identity_link *link)
{
	uint64_t now = clock_monotonic_ms();

	link->paid_until_ms = MAX(link->paid_until_ms, now) + QUESTION_INTERVAL_MS;
	if (link->paid_until_ms > now + BURST_MS)
		poll(NULL, 0, (int)(link->paid_until_ms - now - BURST_MS));
}

static bool answer_if_running(const struct identity_link *link,
			      const struct alcove_question *question)
{
	struct zone *zone = link->zone;
	bool is_open = false;

	pthread_mutex_lock(&zone->lock);
	if (zone->status.state == ZONE_PAUSED && !zone->is_switching)
		is_open = send_failure(link, ALCOVE_SPEC_OUTAGE, "the zone is paused");
	else if (run_goes_on(zone, link->serial) && !zone->run.is_doomed)
		is_open = answer(link, question);
	pthread_mutex_unlock(&zone->lock);
	return is_open;
}

static void *serve(void *argument)
{
	struct identity_link *link = argument;
	struct alcove_question question;
	struct error error;
	int result = vmm_receive_question(link->fd, &question, &error);
	bool is_open = !result || error.code == EINVAL;

	if (is_open) {
		keep_pace(link);
		is_open = result ? send_failure(link, ALCOVE_SPEC_REFUSAL, error.message)
				 : answer_if_running(link, &question);
	}
	if (is_open)
		await_question(link);
	else
		close_link(link);
	return NULL;
}

void identity_begin(struct zone *zone, int link_fd, const struct digest *kernel)
{
	static const struct alcove_question first = {.kind = ALCOVE_ASK_RENEW_ALL};
	struct identity_link *link = open_link(zone, link_fd, kernel);
	struct error error;

	if (measure_save_kernel(zone, kernel, &error)
		    ? send_failure(link, ALCOVE_SPEC_OUTAGE, error.message)
		    : answer(link, &first))
		await_question(link);
	else
		close_link(link);
}

/* A VMM that was started with no identity refuses the link, which closes it. */
static int relink(struct zone *zone, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	struct digest kernel;
	int pair[2];

	if (measure_load_kernel(zone, &kernel, error) || vmm_identity_pair(pair, error))
		return -1;

	scoped_fd int ours = pair[0], theirs = pair[1];
	scoped_fd int reply =
		vmm_send(folder, &(struct vmm_request){.verb = VMM_IDENTITY}, theirs, NULL, error);

	if (reply < 0)
		return -1;
	await_question(open_link(zone, take_fd(&ours), &kernel));
	return 0;
}

void identity_refresh(struct zone *zone)
{
	struct error error;

	if (identity_is_enabled() && zone->run.is_active && !zone->run.is_errand &&
	    relink(zone, &error) && error.code != ENOENT && error.code != ESRCH)
		warnx("zone %s cannot renew its identity: %s", zone->name, error.message);
}
