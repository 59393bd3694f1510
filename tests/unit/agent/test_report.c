/* A zone's report, from records that the test appends to a real log. */
#include "check.h"
#include "folder.h"

#include "agent/audit/report/commands.h"
#include "agent/audit/report/page.h"
#include "agent/audit/report/report.h"
#include "agent/audit/report/signature.h"
#include "agent/audit/verify.h"
#include "base/units.h"

#define FIRST_SEGMENT "audit/0000000000000001.jsonl"
#define REVIEWED "'mounts':[{'source':'/src','target':'/w','review':true}]"
#define report_test(test) cmocka_unit_test_setup_teardown(test, open_log, close_log)

static const struct subject the_host, job = {"aa11", "job"}, later_job = {"aa22", "job"};
static const struct subject *subject;
static struct audit_log the_log;
static struct error error;
static cJSON *report;
static char *page;

static int open_log(void **state)
{
	subject = &job;
	return make_folder(state) || audit_log_open(&the_log, folder, GIB, &error);
}

static int close_log(void **state)
{
	cJSON_Delete(report);
	free(page);
	report = NULL;
	page = NULL;
	audit_log_close(&the_log);
	return remove_folder(state);
}

static int append_text(const char *type, char *text)
{
	scoped_json cJSON *details = json_of(text);

	free(text);
	return (int)audit_log_append(&the_log, subject, type, details);
}

/* Returns the record's number. */
#define APPEND(type, format, ...) append_text(type, memory_printf("{" format "}", ##__VA_ARGS__))

static void run(const char *more_config)
{
	APPEND("command", "'method':'run','params':{'config':{'image':'busybox'%s%s}}",
	       *more_config ? "," : "", more_config);
	APPEND("defined", "'image_digest':'sha256:00'");
	APPEND("started", "");
}

static int ask_exec(const char *word)
{
	return APPEND("command", "'method':'exec','pid':9,'params':{'command':['%s']}", word);
}

static void start_exec(int seq, int process)
{
	APPEND("exec-started", "'command_seq':%d,'process':%d", seq, process);
}

static void end_exec(int process, int code, const char *reason)
{
	APPEND("exec-ended", "'process':%d,'exit_code':%d,'reason':'%s'", process, code, reason);
}

static void make_report(const struct subject *zone)
{
	scoped_snapshot struct audit_snapshot snapshot = {0};

	cJSON_Delete(report);
	free(page);
	assert_int_equal(audit_log_snapshot(&the_log, &snapshot, &error), 0);
	assert_non_null(report = report_make(&snapshot, the_log.key, zone, "removed", &error));
	assert_non_null(page = signature_sign_report(the_log.key, report, false, &error));
}

/* Holds some members of each item against a list of lists. */
static void assert_items(const cJSON *item, const char *const *keys, const char *expected)
{
	scoped_json cJSON *rows = cJSON_CreateArray();

	for (; item; item = item->next) {
		cJSON *row = cJSON_CreateArray();

		for (const char *const *key = keys; *key; key++)
			cJSON_AddItemToArray(row, cJSON_Duplicate(json_get(item, *key), true)
							  ?: cJSON_CreateNull());
		cJSON_AddItemToArray(rows, row);
	}
	assert_json(rows, expected);
}

#define ASSERT_ENTRIES(section, expected, ...)                                                     \
	assert_items(json_first(json_get(report, section), "entries"),                             \
		     (const char *[]){__VA_ARGS__, NULL}, expected)
#define ASSERT_GAPS(expected)                                                                      \
	assert_items(json_first(report, "gaps"), (const char *[]){"kind", NULL}, expected)

static int64_t figure(const char *section, const char *key)
{
	return json_integer(json_get(report, section), key, -1);
}

static void assert_on_page(const char *text)
{
	if (!strstr(page, text))
		fail_msg("\"%s\" is not in\n%s", text, page);
}

static void each_command_gets_its_own_ending(void **state)
{
	(void)state;
	run("'command':['sh','-c','sleep 9']");

	int slow = ask_exec("slow"), quick = ask_exec("quick");

	end_exec(2, 3, "exited");
	start_exec(slow, 3);
	start_exec(quick, 2);
	start_exec(ask_exec("lost"), 4);
	end_exec(3, 137, "destroyed");
	start_exec(APPEND("command", "'method':'changes'"), 5);
	end_exec(5, 1, "exited");
	APPEND("stopped", "'exit_code':137,'reason':'timeout'");
	ask_exec("late");
	APPEND("command-failed", "'method':'exec','pid':9,'error':'not running'");
	APPEND("started", "");
	end_exec(4, 1, "exited");
	start_exec(ask_exec("again"), 4);
	APPEND("stopped", "'exit_code':0,'reason':'exited'");
	make_report(&job);
	ASSERT_ENTRIES(
		"commands",
		"[[['sh','-c','sleep 9'],137,'host'],[['slow'],137,'host'],[['quick'],3,'zone'],"
		"[['lost'],null,null],[['late'],null,null],[['sh','-c','sleep 9'],0,'zone'],"
		"[['again'],null,null]]",
		"command", "exit_code", "reported_by");
	assert_on_page("Commands: 7, of which 4 failed");
	assert_on_page("main    exit 0          sh -c 'sleep 9'\n");
	assert_on_page("not started     late\n");
	assert_memory_equal(strstr(page, "exec    exit 3") - strlen("\n* 00:00:00  "), "\n* ", 3);
	assert_memory_equal(strstr(page, "exec    destroyed") - strlen("\n* 00:00:00  "), "\n  ",
			    3);
	ASSERT_GAPS("[]");
}

static void traffic_is_summed_with_the_most_frequent_first(void **state)
{
	(void)state;
	run("");
	APPEND("allowed", "'protocol':'dns','host':'a.test','count':2");
	APPEND("allowed", "'protocol':'tcp','host':'a.test','port':443,'count':2");
	for (int i = 0; i < 3; i++)
		APPEND("allowed", "'protocol':'tcp','host':'b.test','port':80,'count':1");
	APPEND("allowed",
	       "'protocol':'tcp','host':'a.test','port':443,'request':'GET /','count':7");
	APPEND("secret-used", "'secret':'KEY','host':'a.test','port':443,'count':7");
	APPEND("denied", "'protocol':'dns','host':'c.test','reason':'no-rule','count':4");
	APPEND("process", "'program':'/bin/\\u001b[2J\\n','uid':0,'count':1");
	make_report(&job);
	ASSERT_ENTRIES("hosts", "[['b.test',80,3],['a.test',443,2]]", "host", "port", "count");
	assert_on_page("Hosts reached: 5 connections, and 2 look-ups\n");
	assert_on_page("\n         7  a.test:443  GET /\n");
	assert_on_page("\n         7  KEY  a.test:443\n");
	assert_on_page("\n         4  no-rule  dns  c.test\n");
	assert_on_page("\n*        1  uid 0      /bin/\\x1b[2J\\x0a\n");
}

static const char *find(const char *reference, const struct subject *existing)
{
	scoped_snapshot struct audit_snapshot snapshot = {0};
	static struct subject zone;

	assert_int_equal(audit_log_snapshot(&the_log, &snapshot, &error), 0);
	return report_find_zone(&snapshot, reference, existing, &zone, &error) ? error.message
									       : zone.id;
}

static void zones_of_one_name_are_never_mixed(void **state)
{
	(void)state;
	run("");
	ask_exec("earlier");
	subject = &later_job;
	run("");
	subject = &job;
	APPEND("undefined", "");
	subject = &(struct subject){"bb33", "job"};
	APPEND("command", "'method':'run'");
	assert_string_equal(find("job", NULL), later_job.id);
	assert_string_equal(find("job", &(struct subject){"cc44", "job"}), "cc44");
	assert_string_equal(find("aa1", NULL), job.id);
	assert_string_equal(find("aa", NULL), "the ids of several zones start with 'aa'");
	assert_string_equal(find("jo", NULL), "the audit log has no record of zone 'jo'");
	assert_string_equal(find("", NULL), "the audit log has no record of zone ''");
	subject = &(struct subject){"ee55", "db"};
	run("");
	assert_string_equal(find("db", &(struct subject){"db66", "other"}), "ee55");
	make_report(&later_job);
	ASSERT_ENTRIES("commands", "[['main']]", "kind");
}

/* paths has a status and a letter for each, as in "Aa Mb". */
static void record_changes(const char *action, const char *paths, bool is_whole, int remaining)
{
	scoped_json cJSON *details = cJSON_CreateObject();

	json_set_string(details, "action", action);
	json_set_integer(details, "count", (int64_t)(strlen(paths) + 1) / 3);
	json_set_bool(details, "is_whole", is_whole);
	json_set_integer(details, "remaining", remaining);
	for (size_t i = 0; i < strlen(paths); i += 3) {
		scoped_memory char *text =
			memory_printf("{'status':'%c','path':'/%c'}", paths[i], paths[i + 1]);

		cJSON_AddItemToArray(json_ensure_array(details, "changes"), json_of(text));
	}
	audit_log_append(&the_log, subject, "changes", details);
	make_report(&job);
}

static void each_path_has_its_latest_fate(void **state)
{
	(void)state;
	run(REVIEWED);
	make_report(&job);
	assert_on_page("Files changed: unknown");
	record_changes("found", "Aa Mb Dc Ad", true, 4);
	APPEND("command", "'method':'apply'");
	APPEND("command-failed", "'method':'apply'");
	APPEND("command", "'method':'apply'");
	record_changes("applied", "Aa", false, 3);
	ASSERT_GAPS("[]");
	record_changes("discarded", "Mb", false, 2);
	record_changes("shown", "Ae", false, 3);
	ASSERT_ENTRIES("files",
		       "[['/a','applied','host'],['/c','pending','zone'],['/d','pending','zone'],"
		       "['/e','pending','zone'],['/b','discarded','zone']]",
		       "path", "fate", "reported_by");
	assert_on_page(
		"1 applied, 3 pending*, 1 discarded*\n  applied    A /a\n* pending    D /c\n");
	assert_on_page("the zone has run since");
	APPEND("stopped", "'exit_code':0,'reason':'exited'");
	record_changes("shown", "Ma Mb", true, 2);
	ASSERT_ENTRIES("files", "[['/a','pending',true],['/b','pending',false]]", "path", "fate",
		       "was_applied");
	assert_null(strstr(page, "has run since"));
	record_changes("found", "Mb", true, 1);
	record_changes("applied", "Mb", true, 0);
	ASSERT_ENTRIES("files", "[['/a','A','applied'],['/b','M','applied']]", "path", "status",
		       "fate");
	record_changes("discarded", "Da", true, 0);
	assert_on_page("* discarded (applied before)  D /a\n");
	assert_false(json_is_true(json_get(report, "files"), "lacks_paths"));
}

static void a_short_list_of_paths_keeps_its_counts(void **state)
{
	(void)state;
	run(REVIEWED);
	record_changes("found", "Aa Ab", true, 900);
	assert_on_page("0 applied, 900 pending*, 0 discarded*; here are some\n");
	APPEND("changes",
	       "'action':'applied','count':900,'is_whole':true,'remaining':0,"
	       "'changes':[{'status':'A','path':'/a'},{'path':'/cut sh'}],'clipped':true");
	make_report(&job);
	assert_on_page("900 applied, 0 pending*, 0 discarded*; here are some\n");
	ASSERT_ENTRIES("files", "[['/a','applied']]", "path", "fate");
}

static void a_plain_writable_directory_is_said_to_be_untracked(void **state)
{
	(void)state;
	run("'mounts':[{'source':'/rw'},{'source':'/ro','read_only':true},{'volume':'v'},"
	    "{'source':'/src','review':true}]");
	make_report(&job);
	assert_json(json_get(json_get(report, "files"), "untracked"), "['/rw']");
	assert_on_page("changes are not tracked: /rw\n");
}

static void lose_records_of_the_host(void)
{
	const struct subject *before = subject;

	subject = &the_host;
	APPEND("agent-started", "'recording':false");
	APPEND("records-lost", "'count':2");
	subject = before;
}

static void lose_records(void)
{
	lose_records_of_the_host();
	APPEND("unwatched", "'helper':'vmm'");
	APPEND("command", "'method':'apply'");
	APPEND("command", "'method':'apply'");
	APPEND("omitted", "'of':'denied','count':40");
	APPEND("command", "'method':'container.exec','params':{'settings':{'args':['%05000d']}}",
	       0);
}

static void only_losses_during_its_life_are_gaps(void **state)
{
	(void)state;
	lose_records_of_the_host();
	run("");
	APPEND("undefined", "");
	subject = &later_job;
	run("");
	lose_records();
	make_report(&job);
	ASSERT_GAPS("[]");
	make_report(&later_job);
	ASSERT_GAPS("[['recording-off'],['records-lost'],['unwatched'],['omitted'],['clipped'],"
		    "['apply'],['engine']]");
	assert_on_page("This report is incomplete\n");
	assert_on_page("40 denied\n");
}

static void a_dropped_segment_is_a_gap(void **state)
{
	(void)state;
	the_log.max_bytes = 16 * KIB;
	run("");
	for (int i = 0; i < 200; i++) {
		ask_exec("true");
		if (i % 10 == 0)
			assert_int_equal(audit_log_commit(&the_log, &error), 0);
	}
	make_report(&job);
	ASSERT_GAPS("[['start']]");
}

static void edit_log(const char *old, const char *new)
{
	scoped_memory char *text = file_read_text(folder_fd, FIRST_SEGMENT, 64 * MIB, &error);

	memcpy(strstr(text, old), new, strlen(old));
	assert_int_equal(file_replace(folder_fd, FIRST_SEGMENT, text, false, &error), 0);
}

static void an_edited_log_gives_no_clean_report(void **state)
{
	(void)state;
	run("");
	edit_log("busybox", "\x1b[2J\x9b\x7fx");
	make_report(&job);
	ASSERT_GAPS("[['damage']]");
	assert_on_page("Image  ?[2J??x");

	scoped_memory char *json = signature_sign_report(the_log.key, report, true, &error);

	assert_null(strpbrk(json, "\x1b\x9b\x7f"));
}

static void the_busiest_zone_fills_one_page(void **state)
{
	const int many = TALLY_MAX_ENTRIES + 10;
	int lines = 0;

	(void)state;
	APPEND("command", "'params':{'config':{'mounts':[{'source':'/a'},{'source':'/b'},"
			  "{'source':'/c'}]}}");
	APPEND("started", "");
	lose_records();
	for (int i = 0; i < many; i++) {
		start_exec(ask_exec(i == many - 100 ? "culprit" : "true"), i + 2);
		end_exec(i + 2, i == 0 || i == many - 100, "exited");
		APPEND("process", "'program':'%d'", i);
		APPEND("allowed", "'host':'a.test.%0200d.evil.test'", i);
		APPEND("allowed", "'request':'GET /%d'", i);
		APPEND("secret-used", "'host':'%d'", i);
		APPEND("denied", "'host':'%d'", i);
		APPEND("changes", "'remaining':%d,'changes':[{'path':'/%d'}]", i + 1, i);
	}
	record_changes("applied", "Az", false, many);
	edit_log("\"true\"", "\"TRUE\"");
	make_report(&job);
	for (const char *line = page; *line; line = strchr(line, '\n') + 1, lines++)
		assert_true(strcspn(line, "\n") <= PAGE_COLUMNS || !strchr(line, '\n')[1]);
	assert_in_range(lines, PAGE_LINES - 2, PAGE_LINES);
	assert_on_page("culprit");
	assert_on_page(".evil.test\n");
	assert_on_page("main    no exit status  (the image's command)");
	assert_on_page("  applied    A /z\n");
	assert_on_page("/b and 1 more\n");
	assert_int_equal(figure("commands", "failed"), 2);
	assert_int_equal(cJSON_GetArraySize(json_get(json_get(report, "commands"), "entries")),
			 COMMANDS_KEPT + 1);
	assert_int_equal(figure("denials", "count"), many);
	assert_int_equal(figure("denials", "unlisted"), 10);
}

static bool verifies(const char *text, size_t length, EVP_PKEY *key)
{
	scoped_fd int fd = memfd_create("copy", 0);
	scoped_json cJSON *findings = cJSON_CreateObject();

	assert_int_equal(pwrite(fd, text, length, 0), length);
	return !verify_file(fd, NULL, key, findings, &error) && !json_first(findings, "problems");
}

static void assert_any_edit_is_found(char *text)
{
	scoped_seal_key EVP_PKEY *other = seal_make_key(&error);
	scoped_memory char *longer = memory_printf("%s\n", text);
	size_t length = strlen(text);

	assert_true(verifies(text, length, the_log.key));
	assert_false(verifies(text, length, other));
	assert_false(verifies(longer, length + 1, the_log.key));
	for (size_t i = 0; i < length; i++) {
		assert_false(verifies(text, i, the_log.key));
		text[i] ^= ' '; /* which changes a letter's case, and makes a blank a NUL */
		assert_false(verifies(text, length, the_log.key));
		text[i] ^= ' ';
	}
}

static void any_edit_of_either_form_is_found(void **state)
{
	(void)state;
	run("");
	make_report(&job);

	scoped_memory char *json = signature_sign_report(the_log.key, report, true, &error);
	scoped_json cJSON *parsed = json_parse(json, &error);

	assert_non_null(json_string(parsed, "signature", NULL));
	cJSON_DeleteItemFromObject(parsed, "signature");
	assert_true(cJSON_Compare(parsed, report, true));
	assert_any_edit_is_found(page);
	assert_any_edit_is_found(json);
}

static void a_report_is_no_seal_and_a_seal_no_report(void **state)
{
	(void)state;
	run("");
	make_report(&job);

	scoped_memory char *log = file_read_text(folder_fd, FIRST_SEGMENT, MIB, &error);
	scoped_memory char *seal = seal_sign(the_log.key, &the_log.extent, &error);
	scoped_memory char *copy = memory_printf("%s%s", log, seal);
	scoped_memory char *with_report = memory_printf("%s%s", log, page);
	char *reports = strrchr(page, ' ') + 1, *seals = strrchr(copy, ':') + 2;
	char kept[SEAL_SIGNATURE_DIGITS];

	assert_true(verifies(copy, strlen(copy), the_log.key));
	assert_false(verifies(with_report, strlen(with_report), the_log.key));
	memcpy(kept, reports, sizeof(kept));
	memcpy(reports, seals, sizeof(kept));
	memcpy(seals, kept, sizeof(kept));
	assert_false(verifies(copy, strlen(copy), the_log.key));
	assert_false(verifies(page, strlen(page), the_log.key));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		report_test(each_command_gets_its_own_ending),
		report_test(traffic_is_summed_with_the_most_frequent_first),
		report_test(zones_of_one_name_are_never_mixed),
		report_test(each_path_has_its_latest_fate),
		report_test(a_short_list_of_paths_keeps_its_counts),
		report_test(a_plain_writable_directory_is_said_to_be_untracked),
		report_test(only_losses_during_its_life_are_gaps),
		report_test(a_dropped_segment_is_a_gap),
		report_test(an_edited_log_gives_no_clean_report),
		report_test(the_busiest_zone_fills_one_page),
		report_test(any_edit_of_either_form_is_found),
		report_test(a_report_is_no_seal_and_a_seal_no_report),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
