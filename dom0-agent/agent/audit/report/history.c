#include "agent/audit/report/history.h"

#include <inttypes.h>

#include "agent/audit/report/commands.h"
#include "agent/audit/report/files.h"
#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/config_keys.h"

enum topic {
	TOPIC_PROGRAMS,
	TOPIC_HOSTS,
	TOPIC_LOOKUPS,
	TOPIC_REQUESTS,
	TOPIC_SECRETS,
	TOPIC_DENIALS,
	TOPICS,
};

/* Records of a topic that agree in these members are counted together. */
static const struct {
	const char *name;
	const char *members[7];
} topics[TOPICS] = {
	[TOPIC_PROGRAMS] = {"programs", {"program", "uid"}},
	[TOPIC_HOSTS] = {"hosts", {"host", "port", "protocol"}},
	[TOPIC_LOOKUPS] = {"lookups", {"host"}},
	[TOPIC_REQUESTS] = {"requests", {"host", "port", "request"}},
	[TOPIC_SECRETS] = {"secrets", {"secret", "host", "port"}},
	[TOPIC_DENIALS] = {"denials", {"host", "port", "protocol", "request", "secret", "reason"}},
};

struct counted {
	struct tally tally; /* whose keys are objects in JSON */
	int64_t total, unlisted;
};

struct history {
	struct subject zone;
	cJSON *facts;
	bool has_begun, has_creation, is_removed;
	struct commands commands;
	struct changed_files files;
	struct counted counted[TOPICS];

	bool is_of_engine, was_unrecorded, was_unwatched;
	int64_t clipped_count, lost_count;
	struct tally omitted; /* by type */
};

struct history *history_begin(const struct subject *zone)
{
	static const char *const facts[] = {"image", "image_digest", "created", "removed",
					    "denial_limit"};
	struct history *history = memory_zeroed(sizeof(*history));

	history->zone = *zone;
	history->facts = cJSON_CreateObject();
	for (size_t i = 0; i < ARRAY_LENGTH(facts); i++)
		json_set_string(history->facts, facts[i], NULL);
	return history;
}

static void count(struct history *history, enum topic topic, const cJSON *record)
{
	struct counted *counted = &history->counted[topic];
	scoped_json cJSON *object = cJSON_CreateObject();
	int64_t times = json_integer(record, "count", 1);

	for (const char *const *name = topics[topic].members; *name; name++) {
		const cJSON *member = json_get(record, *name);

		json_set(object, *name,
			 member ? cJSON_Duplicate(member, false) : cJSON_CreateNull());
	}

	scoped_memory char *key = cJSON_PrintUnformatted(object);
	struct tally_entry *entry = tally_ensure(&counted->tally, key);

	tally_add(&counted->total, times);
	tally_add(entry ? &entry->value : &counted->unlisted, times);
}

/* A request's connection has a record of its own. */
static enum topic topic_of_allowed(const cJSON *record)
{
	if (json_string(record, "request", NULL))
		return TOPIC_REQUESTS;
	return strcmp(json_string(record, "protocol", ""), "dns") ? TOPIC_HOSTS : TOPIC_LOOKUPS;
}

static void take_command(struct history *history, const cJSON *record)
{
	const char *method = json_string(record, "method", "");
	const cJSON *params = json_get(record, "params"), *config = json_get(params, "config");

	if (!strncmp(method, "container.", strlen("container.")))
		history->is_of_engine = true;
	if (!config && (!json_get(params, "bundle") || json_get(params, "zone")))
		return;
	history->has_creation = true;
	json_set_string(history->facts, "image", json_string(config, CONFIG_KEY(image), NULL));
}

static void take_omission(struct history *history, const cJSON *record)
{
	struct tally_entry *entry = tally_ensure(&history->omitted, json_string(record, "of", ""));

	if (entry)
		tally_add(&entry->value, json_integer(record, "count", 0));
}

static void take_own(struct history *history, const char *type, const cJSON *record)
{
	cJSON *facts = history->facts;

	history->has_begun = true;
	history->clipped_count += json_is_true(record, "clipped");
	commands_take(&history->commands, type, record);
	changed_files_take(&history->files, type, record);
	if (!strcmp(type, "command")) {
		take_command(history, record);
	} else if (!strcmp(type, "defined")) {
		json_set_string(facts, "created", json_string(record, "time", NULL));
		json_set_string(facts, "image_digest", json_string(record, "image_digest", NULL));
	} else if (!strcmp(type, "undefined")) {
		json_set_string(facts, "removed", json_string(record, "time", NULL));
		history->is_removed = true;
	} else if (!strcmp(type, "denial-limit")) {
		json_set_string(facts, "denial_limit", json_string(record, "action", NULL));
	} else if (!strcmp(type, "process")) {
		count(history, TOPIC_PROGRAMS, record);
	} else if (!strcmp(type, "allowed")) {
		/* A peer's call is in that peer's report. */
		if (strcmp(json_string(record, "direction", ""), "in") != 0)
			count(history, topic_of_allowed(record), record);
	} else if (!strcmp(type, "secret-used")) {
		count(history, TOPIC_SECRETS, record);
	} else if (!strcmp(type, "denied")) {
		count(history, TOPIC_DENIALS, record);
	} else if (!strcmp(type, "omitted")) {
		take_omission(history, record);
	} else if (!strcmp(type, "unwatched")) {
		history->was_unwatched = true;
	}
}

static void take_hosts(struct history *history, const char *type, const cJSON *record)
{
	if (!strcmp(type, "agent-started") && !json_is_true(record, "recording"))
		history->was_unrecorded = true;
	else if (!strcmp(type, "records-lost"))
		tally_add(&history->lost_count, json_integer(record, "count", 0));
}

void history_take(struct history *history, const char *line)
{
	struct record_head head;
	struct error ignored;

	if (!record_parse(line, &head))
		return;

	bool is_own = !strcmp(head.subject.id, history->zone.id);

	if (!is_own && (head.subject.id[0] || !history->has_begun || history->is_removed))
		return;

	scoped_json cJSON *record = json_parse(line, &ignored);

	if (record)
		(is_own ? take_own : take_hosts)(history, head.type, record);
}

static void add_gap(cJSON *gaps, const char *kind, char *text)
{
	cJSON *gap = cJSON_CreateObject();

	json_set_string(gap, "kind", kind);
	json_set_string(gap, "text", text);
	cJSON_AddItemToArray(gaps, gap);
	free(text);
}

#define ADD_GAP(gaps, kind, ...) add_gap(gaps, kind, memory_printf(__VA_ARGS__))

static void describe_omissions(const struct tally *omitted, cJSON *gaps)
{
	scoped_memory char *list = NULL;

	for (size_t i = 0; i < omitted->count; i++) {
		scoped_memory char *before = list;

		list = memory_printf("%s%s%" PRId64 " %.32s", before ?: "", before ? ", " : "",
				     omitted->entries[i].value, omitted->entries[i].key);
	}
	if (list)
		ADD_GAP(gaps, "omitted", "Too many to record, and not counted below: %s", list);
}

static void describe_gaps(const struct history *history, const char *damage, cJSON *gaps)
{
	if (damage)
		ADD_GAP(gaps, "damage", "The log has %s", damage);
	if (!history->has_creation)
		ADD_GAP(gaps, "start",
			"The log does not go back to its creation, so its mounts are unknown too");
	if (history->was_unrecorded)
		ADD_GAP(gaps, "recording-off", "Recording was turned off during its life");
	if (history->lost_count)
		ADD_GAP(gaps, "records-lost",
			"Records of this host that could not be written during its life: %" PRId64,
			history->lost_count);
	if (history->was_unwatched)
		ADD_GAP(gaps, "unwatched", "For a time, one of its helpers could keep no record");
	describe_omissions(&history->omitted, gaps);
	if (history->clipped_count)
		ADD_GAP(gaps, "clipped", "Records that were too long, and were cut: %" PRId64,
			history->clipped_count);
	if (history->files.open_apply_count > 0)
		ADD_GAP(gaps, "apply", "An apply was cut short, and may have written more files");
	if (history->is_of_engine)
		ADD_GAP(gaps, "engine",
			"It is a container engine's, whose own network and mounts are not watched");
}

static int compare_counts(const void *first, const void *second)
{
	const struct tally_entry *one = first, *other = second;

	return (one->value < other->value) - (one->value > other->value)
		       ?: strcmp(one->key, other->key);
}

/* Clears the tally too, since sorting spoils it. */
static void describe_counted(struct counted *counted, cJSON *section)
{
	struct tally *tally = &counted->tally;
	struct error ignored;

	json_set_integer(section, "count", counted->total);
	json_set_integer(section, "unlisted", counted->unlisted);

	cJSON *entries = json_ensure_array(section, "entries");

	if (tally->count)
		qsort(tally->entries, tally->count, sizeof(*tally->entries), compare_counts);
	for (size_t i = 0; i < tally->count; i++) {
		cJSON *entry = json_parse(tally->entries[i].key, &ignored) ?: cJSON_CreateObject();

		json_set_integer(entry, "count", tally->entries[i].value);
		cJSON_AddItemToArray(entries, entry);
	}
	tally_clear(tally);
}

void history_end(struct history *history, const char *damage, cJSON *report)
{
	for (const cJSON *fact = history->facts->child; fact; fact = fact->next)
		json_set(report, fact->string, cJSON_Duplicate(fact, true));
	describe_gaps(history, damage, json_ensure_array(report, "gaps"));
	commands_describe(&history->commands, json_ensure_object(report, "commands"));
	changed_files_describe(&history->files, json_ensure_object(report, "files"));
	for (enum topic topic = 0; topic < TOPICS; topic++) {
		cJSON *section = json_ensure_object(report, topics[topic].name);

		json_set_string(section, "reported_by", topic == TOPIC_PROGRAMS ? "zone" : "host");
		describe_counted(&history->counted[topic], section);
	}
	commands_release(&history->commands);
	changed_files_release(&history->files);
	tally_clear(&history->omitted);
	cJSON_Delete(history->facts);
	free(history);
}
