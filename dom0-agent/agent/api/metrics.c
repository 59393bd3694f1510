#include "agent/api/metrics.h"

#include <stdio.h>

#include "agent/audit/audit.h"
#include "agent/features/network/ledgers.h"
#include "agent/host/admission.h"
#include "agent/host/census.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/zone/zones.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/api.h"

#define COUNTER_SUFFIX "_total"
#define US_PER_SECOND 1e6

/* No label needs escaping: ids, names and the names of secrets have only plain characters. */
#define ZONE_LABELS "zone=\"%s\",name=\"%s\""

struct zone_sample {
	const struct zone *zone;
	double memory_bytes, resident_bytes, cpu_seconds, exits, faults;
	double connections, bytes_out, bytes_in, denied, malformed, requests, echoes;
	struct grant_uses grants[GATEWAY_MAX_GRANTS];
};

/* clang-format off */
#define FIGURE(member) offsetof(struct zone_sample, member)
static const struct {
	const char *name;
	size_t offset;
	const char *help;
} zone_families[] = {
	{"zone_memory_limit_bytes", FIGURE(memory_bytes), "The zone's size."},
	{"zone_resident_bytes", FIGURE(resident_bytes), "Pool memory that the zone holds."},
	{"zone_cpu_seconds_total", FIGURE(cpu_seconds), "CPU time of this run and its helpers."},
	{"zone_exits_total", FIGURE(exits), "Exits to the hypervisor in this run."},
	{"zone_page_faults_total", FIGURE(faults), "Pages filled on first touch in this run."},
	{"gateway_connections_total", FIGURE(connections), "Connections carried."},
	{"gateway_sent_bytes_total", FIGURE(bytes_out), "Payload that left the zone."},
	{"gateway_received_bytes_total", FIGURE(bytes_in), "Payload that reached the zone."},
	{"gateway_denials_total", FIGURE(denied), "Look-ups, connections and requests denied."},
	{"gateway_malformed_total", FIGURE(malformed), "Frames, queries and greetings dropped."},
	{"gateway_requests_total", FIGURE(requests), "HTTPS requests opened and sent on."},
	{"gateway_secret_echoes_total", FIGURE(echoes), "Secrets taken out of answers."},
};
/* clang-format on */

static void begin_family(FILE *out, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');
	bool is_counter = suffix && !strcmp(suffix, COUNTER_SUFFIX);

	(void)fprintf(out, "# HELP alcove_%s %s\n# TYPE alcove_%s %s\n", name, help, name,
		      is_counter ? "counter" : "gauge");
}

static void add_single(FILE *out, const char *name, const char *help, uint64_t value)
{
	begin_family(out, name, help);
	(void)fprintf(out, "alcove_%s %llu\n", name, (unsigned long long)value);
}

/* One sample for each counter whose key has the prefix, labelled with the rest of its key. */
static void add_group(FILE *out, const cJSON *counter, const char *prefix, const char *name,
		      const char *label, const char *help)
{
	begin_family(out, name, help);
	for (; counter; counter = counter->next)
		if (!strncmp(counter->string, prefix, strlen(prefix)))
			(void)fprintf(out, "alcove_%s{%s=\"%s\"} %.0f\n", name, label,
				      counter->string + strlen(prefix), counter->valuedouble);
}

static int add_host(FILE *out, struct error *error)
{
	struct audit_counts audit = audit_log_count(&host_audit_log);
	scoped_json cJSON *counters = cJSON_CreateObject();
	struct alcove_host_info info;

	if (host_read_info(&info, error) || host_add_counters(counters, error))
		return -1;
	begin_family(out, "build_info", "The agent's version and the hypervisor's back end.");
	(void)fprintf(out, "alcove_build_info{version=\"" ALCOVE_VERSION "\",backend=\"%s\"} 1\n",
		      info.backend == ALCOVE_BACKEND_VMX ? "vmx" : "svm");
	add_single(out, "pool_bytes", "Memory for zones.", info.pool_bytes);
	add_single(out, "pool_free_bytes", "Of that, what is free.", info.pool_free_bytes);
	add_single(out, "pool_lent_bytes", "Of that, what dom0 has lent.", info.pool_lent_bytes);
	add_single(out, "committed_bytes", "The sum of running zones' sizes.",
		   admission_committed_bytes());
	add_single(out, "hypervisor_zones", "Zones that the hypervisor holds.", info.zones);
	add_single(out, "hypervisor_templates", "Templates that it holds.", info.templates);
	add_single(out, "hypervisor_hypercalls_total", "Calls from dom0.",
		   (uint64_t)json_integer(counters, "hypercalls", 0));
	add_group(out, counters->child, "exits_", "hypervisor_exits_total", "reason",
		  "Exits from zones.");
	add_group(out, counters->child, "bytes_", "hypervisor_filled_bytes_total", "source",
		  "Memory given to zones.");
	add_single(out, "audit_records_total", "Records in the audit log, rotated ones included.",
		   audit.records);
	add_single(out, "audit_lost_records_total", "Records that this agent could not write.",
		   audit.lost);
	return 0;
}

static void add_states(FILE *out, const struct zone_list *list)
{
	static const enum zone_state states[] = {ZONE_CREATED, ZONE_RUNNING, ZONE_PAUSED,
						 ZONE_SHUTOFF, ZONE_CRASHED, ZONE_SUSPENDED};

	begin_family(out, "zones", "Zones that the agent keeps.");
	for (size_t state = 0; state < ARRAY_LENGTH(states); state++) {
		size_t count = 0;

		for (size_t i = 0; i < list->count; i++)
			count += list->items[i].is_listed &&
				 list->items[i].status.state == states[state];
		(void)fprintf(out, "alcove_zones{state=\"%s\"} %zu\n",
			      status_state_name(states[state]), count);
	}
}

static struct zone_sample sample_zone(const struct zone *zone, const struct labelled_zone *seen)
{
	scoped_memory struct ledger *ledger = ledgers_read(zone);
	struct zone_sample sample = {
		.zone = zone,
		.memory_bytes = (double)zone->config->size.memory_bytes,
		.resident_bytes = (double)seen->resident_bytes,
		.cpu_seconds = (double)cgroup_cpu_usage_us(zone->cgroup) / US_PER_SECOND,
		.exits = (double)seen->exits,
		.faults = (double)seen->faults,
		.connections = (double)ledger->connections,
		.bytes_out = (double)ledger->bytes_out,
		.bytes_in = (double)ledger->bytes_in,
		.denied = (double)ledger->denied,
		.malformed = (double)ledger->malformed,
		.requests = (double)ledger->requests,
		.echoes = (double)ledger->echoes,
	};

	struct grant_uses *uses = sample.grants;

	/* The names are the config's, since a gateway could put anything in the ledger. */
	for_each(secret, zone->config->wanted_secrets) {
		(void)snprintf(uses->name, sizeof(uses->name), "%s", secret->name);
		uses->count = ledgers_count_uses(ledger->grants, uses->name);
		uses++;
	}
	return sample;
}

static void add_secret_uses(FILE *out, const struct zone_sample *sample)
{
	for (size_t i = 0; i < GATEWAY_MAX_GRANTS && sample->grants[i].name[0]; i++)
		(void)fprintf(out,
			      "alcove_gateway_secret_uses_total{" ZONE_LABELS
			      ",secret=\"%s\"} %llu\n",
			      sample->zone->id, sample->zone->name, sample->grants[i].name,
			      (unsigned long long)sample->grants[i].count);
}

static void add_zones(FILE *out, const struct zone_list *list)
{
	scoped_census struct census census = census_take();
	scoped_memory struct zone_sample *samples =
		memory_zeroed((census.count + 1) * sizeof(*samples));
	struct zone_sample *end = samples;

	for (size_t i = 0; i < list->count; i++) {
		const struct labelled_zone *seen = census_find(&census, list->items[i].zone->id);

		if (seen)
			*end++ = sample_zone(list->items[i].zone, seen);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(zone_families); i++) {
		begin_family(out, zone_families[i].name, zone_families[i].help);
		for (const struct zone_sample *each = samples; each < end; each++)
			(void)fprintf(
				out, "alcove_%s{" ZONE_LABELS "} %.15g\n", zone_families[i].name,
				each->zone->id, each->zone->name,
				*(const double *)((const char *)each + zone_families[i].offset));
	}
	begin_family(out, "gateway_secret_uses_total", "Requests that a secret was put into.");
	for (const struct zone_sample *each = samples; each < end; each++)
		add_secret_uses(out, each);
}

char *metrics_render(struct error *error)
{
	scoped_zone_list struct zone_list list = zones_list();
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out) {
		error_from_errno(error, "cannot gather the metrics");
		return NULL;
	}

	int result = add_host(out, error);

	add_states(out, &list);
	add_zones(out, &list);
	if (fclose(out))
		result = error_from_errno(error, "cannot gather the metrics");
	if (!result)
		return text;
	free(text);
	return NULL;
}
