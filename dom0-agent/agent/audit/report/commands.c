#include "agent/audit/report/commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"
#include "protocol/config_keys.h"
#include "protocol/vmm.h"

#define MAX_COMMAND_BYTES 2048
#define WORD_COST_BYTES 8
#define MAX_TEXT_BYTES 256
#define CODES (UINT8_MAX + 1)
#define ENDINGS (CODES * 64) /* room for each reason */

static void add_words(cJSON *words, const cJSON *word, size_t *room)
{
	for (; word && *room; word = word->next) {
		const char *text = cJSON_GetStringValue(word) ?: "";
		size_t length = strlen(text), kept = MIN(length, *room);

		*room -= MIN(length + WORD_COST_BYTES, *room);

		scoped_memory char *copy =
			memory_printf("%.*s%s", (int)kept, text,
				      kept < length || (!*room && word->next) ? "..." : "");

		json_append_string(words, copy);
	}
}

/* From a config, an exec's params, or an OCI process. */
static cJSON *words_of(const cJSON *process)
{
	cJSON *words = cJSON_CreateArray();
	size_t room = MAX_COMMAND_BYTES;

	add_words(words, json_first(process, CONFIG_KEY(entrypoint)), &room);
	add_words(words, json_first(process, CONFIG_KEY(command)), &room);
	add_words(words, json_first(process, "args"), &room);
	return words;
}

static void set_text(cJSON *entry, const char *key, const char *text)
{
	scoped_memory char *copy = memory_printf("%.*s", MAX_TEXT_BYTES, text);

	json_set_string(entry, key, copy);
}

static cJSON *make_entry(const cJSON *record, const char *kind, cJSON *words)
{
	cJSON *entry = cJSON_CreateObject();

	json_set_integer(entry, "seq", json_integer(record, "seq", 0));
	set_text(entry, "time", json_string(record, "time", ""));
	json_set_string(entry, "kind", kind);
	json_set(entry, "command", words ?: cJSON_CreateNull());
	json_set(entry, "exit_code", cJSON_CreateNull());
	return entry;
}

static void keep(struct commands *commands, cJSON *entry)
{
	cJSON **place = &commands->kept[commands->ring_count++ % COMMANDS_KEPT];

	cJSON_Delete(*place);
	*place = entry;
}

/* Age 0 is the latest. Returns NULL past the oldest. */
static cJSON *recall(const struct commands *commands, int64_t age)
{
	return age < MIN(commands->ring_count, COMMANDS_KEPT)
		       ? commands->kept[(commands->ring_count - 1 - age) % COMMANDS_KEPT]
		       : NULL;
}

static cJSON *find_latest(const struct commands *commands, const char *key, int64_t value)
{
	cJSON *entry;

	for (int64_t age = 0; (entry = recall(commands, age)); age++)
		if (json_integer(entry, key, -1) == value)
			break;
	return entry;
}

static void take_command(struct commands *commands, const cJSON *record)
{
	const char *method = json_string(record, "method", "");
	const cJSON *params = json_get(record, "params");
	const cJSON *container = json_get(json_get(params, "bundle"), "process");
	cJSON *entry = NULL;

	if (!strcmp(method, "exec")) {
		entry = make_entry(record, "exec", words_of(params));
	} else if (!strcmp(method, "container.exec")) {
		entry = make_entry(record, "exec", words_of(json_get(params, "settings")));
	} else if (!strcmp(method, "copy")) {
		scoped_memory char *path =
			memory_printf("%.*s", MAX_COMMAND_BYTES, json_string(params, "path", ""));

		entry = make_entry(record, json_is_true(params, "into_zone") ? "cp-in" : "cp-out",
				   cJSON_CreateArray());
		json_append_string(json_get(entry, "command"), path);
	} else if (container && json_get(params, "zone")) {
		entry = make_entry(record, "container", words_of(container));
	} else if (!commands->main_words && (container || json_get(params, "config"))) {
		commands->main_words = words_of(container ?: json_get(params, "config"));
	}
	if (!entry)
		return;
	set_text(entry, "method", method);
	json_set_integer(entry, "caller_pid", json_integer(record, "pid", 0));
	keep(commands, entry);
}

static void take_failure(struct commands *commands, const cJSON *record)
{
	cJSON *entry = find_latest(commands, "caller_pid", json_integer(record, "pid", 0));

	if (!entry || json_get(entry, "process") || json_get(entry, "error") ||
	    strcmp(json_string(entry, "method", ""), json_string(record, "method", "")) != 0)
		return;
	set_text(entry, "error", json_string(record, "error", ""));
	commands->failed_count++;
}

/* The code and the reason as one number, or 0 if the record has none. */
static int64_t ending_of(const cJSON *record)
{
	int64_t code = json_integer(record, "exit_code", -1);

	for (enum vmm_reason reason = 1; code >= 0 && code < CODES && vmm_reason_name(reason);
	     reason++)
		if (!strcmp(vmm_reason_name(reason), json_string(record, "reason", "")))
			return (int64_t)reason * CODES + code;
	return 0;
}

/* The VMM ends a zone with "signal" too, but so can init. */
static bool can_init_claim(enum vmm_reason reason)
{
	return reason == VMM_REASON_EXITED || reason == VMM_REASON_SIGNAL ||
	       reason == VMM_REASON_OOM || reason == VMM_REASON_DISK_FULL;
}

/* entry is NULL if it is no longer kept. */
static void conclude(struct commands *commands, cJSON *entry, int64_t ending)
{
	enum vmm_reason reason = (enum vmm_reason)(ending / CODES);

	commands->failed_count += ending % CODES != 0;
	if (!entry || !ending)
		return;
	json_set_integer(entry, "exit_code", ending % CODES);
	json_set_string(entry, "reason", vmm_reason_name(reason));
	json_set_string(entry, "reported_by", can_init_claim(reason) ? "zone" : "host");
}

/* Not every process is a command: "changes" starts one too. */
static void conclude_exec(struct commands *commands, int64_t command_seq, int64_t ending)
{
	const cJSON *oldest = recall(commands, COMMANDS_KEPT - 1);
	cJSON *entry = find_latest(commands, "seq", command_seq);

	if (entry || command_seq < json_integer(oldest, "seq", 0))
		conclude(commands, entry, ending);
}

static char *key_of(const cJSON *record)
{
	return memory_printf("%" PRId64, json_integer(record, "process", 0));
}

static void remember(struct tally *tally, const char *key, int64_t value)
{
	struct tally_entry *entry = tally_ensure(tally, key);

	if (entry)
		entry->value = value;
}

static void take_start(struct commands *commands, const cJSON *record)
{
	scoped_memory char *key = key_of(record);
	int64_t command_seq = json_integer(record, "command_seq", 0);
	const struct tally_entry *ended = tally_find(&commands->ended, key);
	cJSON *entry = find_latest(commands, "seq", command_seq);

	if (entry)
		json_set_integer(entry, "process", json_integer(record, "process", 0));
	/* An ending that is older than the command is that of another boot's process. */
	if (ended && ended->value / ENDINGS > command_seq)
		conclude_exec(commands, command_seq, ended->value % ENDINGS);
	else
		remember(&commands->started, key, command_seq);
	tally_remove(&commands->ended, key);
}

static void take_end(struct commands *commands, const cJSON *record)
{
	scoped_memory char *key = key_of(record);
	const struct tally_entry *started = tally_find(&commands->started, key);
	int64_t seq = json_integer(record, "seq", 0) % (INT64_MAX / ENDINGS);

	if (started)
		conclude_exec(commands, started->value, ending_of(record));
	else
		remember(&commands->ended, key, seq * ENDINGS + ending_of(record));
	tally_remove(&commands->started, key);
}

static void begin_run(struct commands *commands, const cJSON *record)
{
	if (commands->main_run)
		keep(commands, commands->main_run);
	commands->main_run =
		make_entry(record, "main", cJSON_Duplicate(commands->main_words, true));
	tally_clear(&commands->started);
	tally_clear(&commands->ended);
}

static void end_run(struct commands *commands, const cJSON *record)
{
	if (!commands->main_run || json_get(commands->main_run, "reason"))
		begin_run(commands, record);
	conclude(commands, commands->main_run, ending_of(record));
	/* A copy from the stopped zone uses their numbers again. */
	tally_clear(&commands->started);
}

void commands_take(struct commands *commands, const char *type, const cJSON *record)
{
	if (!strcmp(type, "command"))
		take_command(commands, record);
	else if (!strcmp(type, "command-failed"))
		take_failure(commands, record);
	else if (!strcmp(type, "exec-started"))
		take_start(commands, record);
	else if (!strcmp(type, "exec-ended"))
		take_end(commands, record);
	else if (!strcmp(type, "started"))
		begin_run(commands, record);
	else if (!strcmp(type, "stopped"))
		end_run(commands, record);
}

static int compare_seqs(const void *one, const void *other)
{
	int64_t first = json_integer(*(cJSON *const *)one, "seq", 0);
	int64_t second = json_integer(*(cJSON *const *)other, "seq", 0);

	return (first > second) - (first < second);
}

void commands_describe(const struct commands *commands, cJSON *section)
{
	const cJSON *sorted[COMMANDS_KEPT + 1] = {commands->main_run};
	size_t count = commands->main_run != NULL;

	for (int64_t age = 0; recall(commands, age); age++)
		sorted[count++] = recall(commands, age);
	qsort(sorted, count, sizeof(const cJSON *), compare_seqs);
	json_set_integer(section, "count", commands->ring_count + (commands->main_run != NULL));
	json_set_integer(section, "failed", commands->failed_count);

	cJSON *entries = json_ensure_array(section, "entries");

	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(entries, cJSON_Duplicate(sorted[i], true));
}

void commands_release(struct commands *commands)
{
	for (size_t i = 0; i < COMMANDS_KEPT; i++)
		cJSON_Delete(commands->kept[i]);
	cJSON_Delete(commands->main_words);
	cJSON_Delete(commands->main_run);
	tally_clear(&commands->started);
	tally_clear(&commands->ended);
}
