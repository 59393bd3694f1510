#include "agent/features/identity/identity.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agent/audit/audit.h"
#include "agent/features/holding.h"
#include "agent/features/identity/issue.h"
#include "agent/features/identity/x509.h"
#include "agent/features/network/rules.h"
#include "agent/host/host.h"
#include "agent/host/kernel.h"
#include "agent/host/threads.h"
#include "agent/zone/control.h"
#include "agent/zone/store.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"

/* It keeps a run's kernel digest for the next agent. */
#define RECORD_VERSION 1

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

static bool may_start_maker; /* under keys_lock */

/* Held while an RSA key is made, so that none is made in vain. It comes before keys_lock. */
static pthread_mutex_t making_lock = PTHREAD_MUTEX_INITIALIZER;

static int keys_folder = -1;

static void *serve(void *argument);

static int64_t now_seconds(void)
{
	return timestamp_now() / 1000;
}

static int open_keys(struct error *error)
{
	if (!keyring_open(&keyring, &host.settings.identity, keys_folder, now_seconds(), error))
		return 0;
	keyring_close(&keyring);
	return error_wrap(error, "cannot issue identities");
}

int identity_start(struct error *error)
{
	if (!host.settings.identity.is_enabled)
		return 0;

	keys_folder = open(host.state_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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
	const struct engine_config *engine = &zone->config->engine;
	const char *domain = host.settings.identity.trust_domain;

	if (!host.settings.identity.is_enabled)
		return NULL;
	if (engine->pod)
		return memory_printf("spiffe://%s/ns/%s/pod/%s", domain, engine->namespace ?: "",
				     engine->pod);
	return memory_printf("spiffe://%s/zone/%s", domain, zone->name);
}

/* It gives way to zones that start. The locks that they need are not held meanwhile. */
static EVP_PKEY *make_rsa_key(void)
{
	int priority = getpriority(PRIO_PROCESS, 0);

	setpriority(PRIO_PROCESS, 0, PRIO_MAX - 1);

	EVP_PKEY *key = rsa_generate();

	setpriority(PRIO_PROCESS, 0, priority);
	return key;
}

struct keyring *identity_await_keys(bool will_rotate, struct error *error)
{
	struct keyring *ring;

	pthread_mutex_lock(&making_lock);
	while ((ring = identity_lock_keys(error)) && (ring->awaits_spares || will_rotate) &&
	       keyring_lacks_spares(ring)) {
		pthread_mutex_unlock(&keys_lock);

		EVP_PKEY *key = make_rsa_key();

		pthread_mutex_lock(&keys_lock);
		keyring_add_spare(ring, key);
		pthread_mutex_unlock(&keys_lock);
	}
	pthread_mutex_unlock(&making_lock);
	return ring;
}

static void refresh_when_awake(struct zone *zone);

static void *make_keys(void *unused)
{
	struct error error;

	if (!identity_await_keys(false, &error))
		pthread_mutex_lock(&keys_lock);
	may_start_maker = true;
	pthread_mutex_unlock(&keys_lock);
	zones_visit(refresh_when_awake);
	return unused;
}

/* Needs keys_lock. If no thread can be had, the next use of the keys tries again. */
static void start_maker_if_wanted(void)
{
	struct error ignored;

	if (may_start_maker && keyring.awaits_spares)
		may_start_maker = thread_start(make_keys, NULL, &ignored);
}

void identity_begin_making_keys(void)
{
	pthread_mutex_lock(&keys_lock);
	may_start_maker = true;
	start_maker_if_wanted();
	pthread_mutex_unlock(&keys_lock);
}

struct keyring *identity_lock_keys(struct error *error)
{
	if (!host.settings.identity.is_enabled) {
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
	start_maker_if_wanted();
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
	scoped_memory char *id = identity_spiffe_id(zone), *policy = rules_policy_text(zone, error);

	if (!policy)
		return -1;

	struct digest policy_digest = digest_of(policy, strlen(policy));
	struct bearer bearer = {id,
				zone->id,
				link->kernel.text,
				zone->image.digest,
				policy_digest.text,
				zone->config->audiences.each,
				zone->config->audiences.count};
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
	scoped_spec struct spec fields = {0};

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
		audit_record_identity(&link->zone->subject, record);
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

	if (!thread_start_when_readable(link->fd, serve, link, &error))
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
	if (zone->run.phase == PHASE_PAUSED)
		is_open = send_failure(link, ALCOVE_SPEC_OUTAGE, "the zone is paused");
	else if (zone_run_goes_on(zone, link->serial) && zone->run.phase != PHASE_KILLED)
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

/* Unsynced: no zone runs until this is whole, nor after a power cut. Its forks keep the old file.
 */
static int save_kernel_digest(const struct zone *zone, const struct digest *digest,
			      struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" STORE_MEASURED_NAME, zone->id);
	scoped_memory char *text = memory_printf("{\"version\":%d,\"kernel_digest\":\"%s\"}\n",
						 RECORD_VERSION, digest->text);

	unlinkat(host.zones_fd, path, 0);

	scoped_fd int fd = openat(host.zones_fd, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || file_write_fd(fd, text, strlen(text)))
		return error_from_errno(error, "cannot write the zone's " STORE_MEASURED_NAME);
	return 0;
}

static int load_kernel_digest(const struct zone *zone, struct digest *digest, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	scoped_json cJSON *record =
		folder < 0 ? NULL : json_read_file(folder, STORE_MEASURED_NAME, KIB, error);

	if (!record)
		return -1;
	if (json_integer(record, "version", 0) != RECORD_VERSION)
		return error_set(error, EPROTONOSUPPORT,
				 STORE_MEASURED_NAME " needs a newer agent");
	return digest_parse(json_string(record, "kernel_digest", ""), digest, error);
}

/* From a launch's acquire to its begin. */
struct first_link {
	int fd;
	struct digest kernel;
};

/* The VMM then waits for its first identity. */
static int make_link(struct launch *launch, struct error *error)
{
	struct first_link *first = launch->own;
	struct vmm_launch *vmm = &launch->vmm;
	int pair[2];

	if (!host.settings.identity.is_enabled)
		return 0;
	if (start_goes_on(launch->start)) {
		/* Without the record, it was started while identities were turned off. */
		if (load_kernel_digest(launch->zone, &first->kernel, error))
			return error->code == ENOENT ? 0 : -1;
	} else if (vmm->origin == VMM_COPY) {
		if (digest_parse(vmm->template->kernel_digest, &first->kernel, error))
			return -1;
	} else {
		vmm->kernel_fd = launch_take(launch, vmm->kernel_fd);

		int result = kernel_measure(&vmm->kernel_fd, &first->kernel, error);

		launch_keep(launch, vmm->kernel_fd);
		if (result)
			return -1;
	}
	if (vmm_identity_pair(pair, error))
		return -1;
	first->fd = launch_keep(launch, pair[0]);
	vmm->identity_fd = launch_keep(launch, pair[1]);
	return 0;
}

/* Only now, so that the signing overlaps with the VMM's own start. A failure fails the boot. */
static void send_first(struct launch *launch)
{
	static const struct alcove_question question = {.kind = ALCOVE_ASK_RENEW_ALL};
	const struct first_link *first = launch->own;
	struct error error;

	if (launch->vmm.identity_fd < 0)
		return;

	struct identity_link *link =
		open_link(launch->zone, launch_take(launch, first->fd), &first->kernel);

	if (!start_goes_on(launch->start) &&
			    save_kernel_digest(launch->zone, &first->kernel, &error)
		    ? send_failure(link, ALCOVE_SPEC_OUTAGE, error.message)
		    : answer(link, &question))
		await_question(link);
	else
		close_link(link);
}

/* A VMM that was started with no identity refuses the link, which closes it. */
static int relink(struct zone *zone, uint32_t flags, struct error *error)
{
	struct digest kernel;
	int pair[2];

	if (load_kernel_digest(zone, &kernel, error) || vmm_identity_pair(pair, error))
		return -1;

	scoped_fd int ours = pair[0], theirs = pair[1];
	scoped_fd int reply =
		control_send(zone, &(struct vmm_request){.verb = VMM_IDENTITY, .flags = flags},
			     theirs, NULL, error);

	if (reply < 0)
		return -1;
	await_question(open_link(zone, take_fd(&ours), &kernel));
	return 0;
}

static void refresh(struct zone *zone, uint32_t flags)
{
	struct error error;

	if (host.settings.identity.is_enabled && zone_has_run(zone) && !zone->run.is_for_copy &&
	    relink(zone, flags, &error) && error.code != ENOENT && error.code != ESRCH)
		warnx("zone %s cannot renew its identity: %s", zone->name, error.message);
}

void identity_refresh(struct zone *zone)
{
	refresh(zone, 0);
}

/* What a zone has is still good, and a thousand that all woke at once would swamp the host. */
static void refresh_when_awake(struct zone *zone)
{
	refresh(zone, VMM_WHEN_AWAKE);
}

static void adopt(struct zone *zone, const struct labelled_zone *seen)
{
	(void)seen;
	refresh_when_awake(zone);
}

const struct holding identity_holding = {
	.needs_config = true,
	.own_bytes = sizeof(struct first_link),
	.acquire = make_link,
	.begin = send_first,
	.adopt = adopt,
};
