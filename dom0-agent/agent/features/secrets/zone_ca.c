#include "agent/features/secrets/zone_ca.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "agent/features/holding.h"
#include "agent/features/identity/x509.h"
#include "agent/host/threads.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define DAY_SECONDS 86400LL
/* It must last as long as its zone might. */
#define CA_SECONDS (DAY_SECONDS * 365 * 20)
/* Beyond that, the clock may have been wrong when it was made. */
#define MAX_SPARE_SECONDS (DAY_SECONDS / 2)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cJSON *spare;
static int64_t spare_time;
static atomic_bool is_spare_wanted;

static cJSON *sign_new(int64_t now)
{
	scoped_memory char *name = memory_printf("Alcove zone CA %08x", arc4random());
	scoped_p256 EVP_PKEY *key = p256_generate();
	scoped_svid X509 *certificate =
		svid_sign(&(struct svid_order){.common_name = name,
					       .key = key,
					       .is_ca = true,
					       .not_before = now - DAY_SECONDS,
					       .not_after = now + CA_SECONDS,
					       .issuer_key = key});

	crypto_require(certificate);

	scoped_memory char *certificate_pem = svid_format(certificate), *key_pem = p256_format(key);
	cJSON *ca = cJSON_CreateObject();

	json_set_string(ca, "certificate", certificate_pem);
	json_set_string(ca, "key", key_pem);
	return ca;
}

cJSON *zone_ca_make(void)
{
	int64_t now = timestamp_now() / 1000;

	pthread_mutex_lock(&lock);

	cJSON *ca = spare;
	bool is_fresh = ca && llabs(now - spare_time) <= MAX_SPARE_SECONDS;

	spare = NULL;
	is_spare_wanted = true;
	pthread_mutex_unlock(&lock);
	if (is_fresh)
		return ca;
	cJSON_Delete(ca);
	return sign_new(now);
}

static void *make_spare(void *unused)
{
	int64_t now = timestamp_now() / 1000;
	cJSON *ca = sign_new(now);

	pthread_mutex_lock(&lock);
	cJSON_Delete(spare);
	spare = ca;
	spare_time = now;
	pthread_mutex_unlock(&lock);
	return unused;
}

/* A start has no CPU to spare, so the next CA is made when a run has ended. */
static void replace_spare(struct zone *zone)
{
	struct error ignored;

	(void)zone;
	if (atomic_exchange(&is_spare_wanted, false))
		thread_start(make_spare, NULL, &ignored);
}

const struct holding spare_ca_holding = {.release = replace_spare};
