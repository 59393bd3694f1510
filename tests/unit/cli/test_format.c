/* --format and --filter: the templates, the tables and the filters. */
#include "../agent/check.h"

#include "cli/views/events.h"
#include "cli/views/networks.h"
#include "cli/views/processes.h"
#include "cli/views/zone_document.h"
#include "cli/views/zones.h"

#define ZONE                                                                                          \
	"{'id':'0123456789abcdef','name':'web','image':'app:1','state':'running','health':'healthy'," \
	"'command':['httpd','-f','-h','/var/www/html'],'labels':{'b.c-d':'2','a':'1'},'cpus':0.5,"    \
	"'ports':[{'port':80,'protocol':'tcp','host_address':'::1','host_port':8080}],"               \
	"'config':{'exposed_ports':['53/udp'],'env':['A=own']},'image_config':{'Env':['A=0','AB=1']}}"

static struct error error;

static cJSON *render(const char *text)
{
	scoped_template struct template *template = template_parse(text, 0, false, &error);
	scoped_json cJSON *zone = json_of(ZONE), *fields = zone_document(zone);
	scoped_text struct byte_queue output = {0};

	return !template || template_run(template, fields, &output, &error)
		       ? NULL
		       : value_from_text(&output);
}

static void templates_give_what_go_would(void **state)
{
	static const char *const cases[][2] = {
		{"a {{ .Name }}}", "a /web}"},
		{"{{.ID}} {{.State.Running}} {{.HostConfig.NanoCpus}}",
		 "0123456789abcdef true 500000000"},
		{"{{.Args}} {{.Config.Labels}} {{.Config.Cmd}}",
		 "[-f -h /var/www/html] map[a:1 b.c-d:2] []"},
		{"{{.Config.Env}} {{.NetworkSettings.Ports}}",
		 "[A=own AB=1] map[53/udp:[] 80/tcp:[{::1 8080}]]"},
		{"{{json .Config.Cmd}} {{json .NetworkSettings.Networks}}",
		 "null {\"gateway\":{}}"},
		{"{{.Config.Labels.x}}|{{index .Config.Labels \"x\"}}|", "<no value>||"},
		{"{{range $i, $w := .Args}}{{$i}}{{$w}}{{$.Name}}{{end}}",
		 "0-f/web1-h/web2/var/www/html/web"},
		{"{{range .Mounts}}some{{else}}none{{end}}", "none"},
		{"{{$n := 0}}{{range .Args}}{{$n = .}}{{end}}{{$n}}", "/var/www/html"},
		{"{{if .State.Dead}}a{{else if eq .Name `x` `/web`}}b{{else}}c{{end}}", "b"},
		{"{{with .Config.User}}a{{else with .Path}}{{.}}{{end}}", "httpd"},
		{"{{and .Config.Healthcheck .Config.Healthcheck.Test}}", "<nil>"},
		{"{{or 0 \"\" 7 .Absent}} {{not 0}} {{lt 1 2}} {{ge \"a\" \"b\"}} {{ne 1 1}}",
		 "7 true true false false"},
		{" a \n{{- 1 -}}\n b {{-1}} {{/* }} */}}", " a1b -1 "},
		{"{{.Path | upper | printf \"%-6s|%03d|%.1f|%.2s\" \"é\" 7 0.25}}",
		 "é     |007|0.2|HT"},
		{"{{print 1 2 \"a\" 3}}{{println 1 \"\\x41\\t\"}}", "1 2a31 A\t\n"},
		{"{{join (split \"a::b\" \":\") \"+\"}} {{split \"aé\" \"\"}} {{title \"a b-c\"}}",
		 "a++b [a é] A B-C"},
		{"{{slice .Args 1 2}} {{truncate .Id 4}}{{pad \"x\" 1 2}}{{len .Args}}",
		 "[-h] 0123 x  3"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_json cJSON *output = render(cases[i][0]);

		assert_string_equal(output ? output->valuestring : error.message, cases[i][1]);
	}
}

static void bad_templates_are_refused_with_their_place(void **state)
{
	static const char *const cases[][2] = {
		{"ab{{.Name", "column 3: this action is not closed"},
		{"é{{}}", "column 4: expected a value"},
		{"a\n {{.State.Absent}}",
		 "line 2, column 10: there is no field .Absent; there are .Status"},
		{"{{Name}}", "column 3: there is no function 'Name'; did you mean .Name?"},
		{"{{jsno .}}", "did you mean json?"},
		{"{{if .Name}}a", "column 1: this has no {{end}}"},
		{"a{{end}}", "column 2: no if, with or range is open"},
		{"{{if 1}}{{else}}{{else}}{{end}}", "column 17: this is a second"},
		{"{{(1}}", "column 5: expected )"},
		{"{{\"a}}", "column 3: this string has no end"},
		{"{{\"\\q\"}}", "column 4: unknown escape"},
		{"{{if 1}}{{$a := 1}}{{end}}{{$a}}", "column 29: the variable $a is not set"},
		{"{{.Name 1}}", "column 3: this is no function"},
		{"{{upper 1}}", "column 3: upper: argument 1 must be a string"},
		{"{{index .Args 3}}", "index: the list is not that long"},
		{"{{eq 1 \"1\"}}", "eq: it compares two strings or two numbers"},
		{"{{printf \"%d\" .Name}}", "%d is not for that value"},
		{"{{printf \"%s\"}}", "more % than values"},
		{"{{range .Name}}{{end}}", "column 9: range takes a list or a map"},
		{"{{.Config.Healthcheck.Test}}", "column 22: there is no field .Test in nil"},
		{"{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", "see 'alcove port'"},
		{"{{$a := split (pad `a` 999 0) ``}}{{range $a}}{{range $a}}{{range $a}}{{end}}{{end}}{{end}}",
		 "too many steps"},
		{"{{$a := `a`}}{{range split (pad `a` 99 0) ``}}{{$a = print $a $a}}{{end}}",
		 "too much text"},
	};
	char deep[400] = "{{";

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_json cJSON *output = render(cases[i][0]);

		assert_refused(output ? 0 : -1, &error, cases[i][1]);
	}
	memset(deep + 2, '(', sizeof(deep) - 3);
	assert_refused(render(deep) ? 0 : -1, &error, "nested too deeply");
}

static int open_layout(struct layout *layout, const char *format)
{
	scoped_json cJSON *options = cJSON_CreateObject();

	json_set_string(options, "format", format);
	return layout_open(layout, options, &zone_listing, &error);
}

static void assert_shown(const struct listing *listing, const char *written, const char *format,
			 const char *expected)
{
	scoped_json cJSON *item = json_of(written), *options = cJSON_CreateObject();
	scoped_layout struct layout layout = {0};
	char text[512] = "";
	FILE *stream = fmemopen(text, sizeof(text), "w");

	json_set_string(options, "format", format);
	assert_int_equal(layout_open(&layout, options, listing, &error) ||
				 layout_print_all(&layout, item, stream, &error),
			 0);
	assert_int_equal(fclose(stream), 0);
	assert_string_equal(text, expected);
}

static void assert_listed(const char *format, const char *expected)
{
	assert_shown(&zone_listing, ZONE, format, expected);
}

static void values_forge_no_cells_and_no_rows(void **state)
{
	const char *zone = "{'name':'web','labels':{'a':'1\\t2\\n3'}}";

	(void)state;
	assert_shown(&zone_listing, zone, "table {{.Label \"a\"}}{{\"\\t\"}}{{.Names}}",
		     "a                 NAMES\n1\\u00092\\u000a3   web\n");
	assert_shown(&zone_listing, zone, "{{.Label \"a\"}}", "1\t2\n3\n");
}

static void networks_have_dockers_columns_and_filters(void **state)
{
	scoped_json cJSON *networks = json_of("[{'name':'shop','members':[{}]},{'name':'idle'}]");
	scoped_filter struct filter filter = {0};

	(void)state;
	assert_shown(
		&network_listing, "{'name':'shop'}", "table",
		"NETWORK ID   NAME      DRIVER    SCOPE\nshop         shop      bridge    local\n");
	assert_int_equal(filter_add(&filter, network_filter_keys, "dangling=true", &error), 0);
	filter_apply(&filter, networks, network_facts);
	assert_json(networks, "[{'name':'idle'}]");
}

static void tables_get_headings_and_columns(void **state)
{
	scoped_layout struct layout layout = {0};

	(void)state;
	assert_listed("table {{.ID}}\\t{{upper .Names}}\t{{.Label \"b.c-d\"}}",
		      "CONTAINER ID   NAMES     c d\n"
		      "0123456789ab   WEB       2\n");
	assert_listed(" {{.Command}}\\n{{.Ports}} {{.Labels}} ",
		      "\"httpd -f -h /var/ww…\"\n[::1]:8080->80/tcp, 53/udp a=1,b.c-d=2\n");
	assert_refused(open_layout(&layout, "table {{.Nmes}}"), &error,
		       "column 9: there is no field .Nmes");
}

static void a_member_of_private_networks_has_their_names_and_addresses(void **state)
{
	scoped_json cJSON *zone =
		json_of("{'networks':[{'name':'a'},{'name':'b','address':'10.9.0.2'}]}");
	scoped_json cJSON *row = zone_listing.make_row(zone, false), *fields = zone_document(zone);
	const cJSON *networks = json_get(json_get(fields, "NetworkSettings"), "Networks");

	(void)state;
	assert_string_equal(json_string(row, "Networks", ""), "a,b");
	assert_string_equal(json_string(json_get(networks, "b"), "IPAddress", ""), "10.9.0.2");
}

static void every_heading_has_its_field(void **state)
{
	scoped_json cJSON *row = zone_listing.make_row(NULL, false);
	int count = 0;

	(void)state;
	for (const struct heading *each = zone_listing.headings; each->field; each++, count++)
		assert_non_null(json_get(row, each->field));
	assert_int_equal(count, cJSON_GetArraySize(row));
}

static const struct filter_key keys[] = {
	{"name", .kind = FILTER_REGEX},
	{"label", .kind = FILTER_LABEL},
	{"label!", .kind = FILTER_NOT_LABEL},
	{"until", .kind = FILTER_BEFORE},
	{"expose", .kind = FILTER_PORTS},
	{"reference", .kind = FILTER_GLOB},
	{"dangling", .kind = FILTER_BOOL},
	{"status", FILTER_EXACT, .choices = "up, down"},
	{0},
};

/* Returns 1, 0 or -1. */
static int judge(const char *terms)
{
	scoped_json cJSON *facts = json_of(
		"{'name':['web1','/web1'],'labels':{'a':'1','b':''},'created_ms':2000,'expose':['80/tcp'],'reference':'team/app:1','dangling':'false','status':'up'}");
	scoped_memory char *copy = memory_printf("%s", terms);
	scoped_filter struct filter filter = {0};

	for (char *rest = copy; rest;)
		if (filter_add(&filter, keys, strsep(&rest, " "), &error))
			return -1;
	return filter_matches(&filter, facts);
}

static void filters_need_every_key_and_every_label(void **state)
{
	static const char *const passing[] = {
		"name=eb",	    "name=^/web\\d$",	 "name=x name=w", "label=a=1 label=b",
		"label!=a=2",	    "label!=a label!=c", "until=3",	  "expose=70-90",
		"reference=team/*", "dangling=0",	 "STATUS=up"};
	static const char *const failing[] = {
		"name=^eb", "name=w status=down", "label=a label=c", "label=b=1",    "label!=a",
		"until=2",  "expose=80/udp",	  "reference=*",     "dangling=true"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(passing); i++)
		if (judge(passing[i]) != 1)
			fail_msg("%s", passing[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(failing); i++)
		if (judge(failing[i]))
			fail_msg("%s", failing[i]);
}

static void bad_filters_are_refused_with_their_place(void **state)
{
	(void)state;
	assert_refused(judge("nme=a"), &error,
		       "column 1: there is no such key here; there are name, label");
	assert_refused(judge("name"), &error, "column 5: = and a value must follow");
	assert_refused(judge("name=a("), &error, "column 6: it is no regular expression");
	assert_refused(judge("name=(a)\\1"), &error, "column 9: \\1 is not supported");
	assert_refused(judge("name=a{99}{99}"), &error,
		       "column 11: the pattern is too long, or repeats");
	assert_refused(judge("status=u"), &error, "column 8: it must be one of up, down");
	assert_refused(judge("dangling=maybe"), &error, "column 10: it must be true or false");
	assert_refused(judge("expose=9-1"), &error, "column 8: the range 9-1");
	assert_refused(judge("until=soon"), &error, "column 7");
}

static void events_get_dockers_names(void **state)
{
	scoped_json cJSON *event =
		json_of("{'time':'2025-01-31T23:59:00.123Z','type':'health','health':'healthy'}");
	scoped_json cJSON *fields = event_fields(event);

	(void)state;
	assert_string_equal(json_string(fields, "Action", ""), "health_status: healthy");
	assert_string_equal(json_get(fields, "timeNano")->valuestring, "1738367940123000000");
}

static void processes_come_in_the_columns_of_ps(void **state)
{
	char line[] = "ada\t7\t12\t1\tS\t?\t200000\t61000\t9\t50\t1000\tsh\t", text[256] = "";
	FILE *stream = fmemopen(text, sizeof(text), "w");
	struct process_table processes;

	(void)state;
	assert_refused(process_table_open(&processes, (char *[]){"-o", "wchan", NULL}, &error),
		       &error, "'wchan' is not supported");
	assert_refused(process_table_open(&processes, (char *[]){"-eo", NULL}, &error), &error,
		       "'-eo' is not supported");
	assert_int_equal(process_table_open(
				 &processes,
				 (char *[]){"-eo", "pid=P,%cpu", "-opmem,time,cmd", NULL}, &error),
			 0);
	process_table_add(&processes, line);
	table_finish(&processes.table, stream);
	assert_int_equal(fclose(stream), 0);
	assert_string_equal(text, "P    %CPU   %MEM   TIME       CMD\n"
				  "12   30.5   5.0    00:01:01   [sh]\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(templates_give_what_go_would),
		cmocka_unit_test(bad_templates_are_refused_with_their_place),
		cmocka_unit_test(values_forge_no_cells_and_no_rows),
		cmocka_unit_test(networks_have_dockers_columns_and_filters),
		cmocka_unit_test(tables_get_headings_and_columns),
		cmocka_unit_test(a_member_of_private_networks_has_their_names_and_addresses),
		cmocka_unit_test(every_heading_has_its_field),
		cmocka_unit_test(filters_need_every_key_and_every_label),
		cmocka_unit_test(bad_filters_are_refused_with_their_place),
		cmocka_unit_test(events_get_dockers_names),
		cmocka_unit_test(processes_come_in_the_columns_of_ps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
