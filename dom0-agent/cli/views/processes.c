#include "cli/views/processes.h"

#include <alcove/init.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"

#define DAY_SECONDS 86400
#define MAX_AMOUNT (1LL << 50)
#define FULL_COLUMNS "user=UID,pid,ppid,c,stime,tty=TTY,time,cmd"
#define USER_COLUMNS "user,pid,%cpu,%mem,vsz,rss,tty=TTY,stat,stime=START,bsdtime,args"

enum style {
	AS_TEXT,
	AS_CLOCK,   /* 01:02:03 */
	AS_MINUTES, /* 62:03 */
	AS_START,
	AS_CPU_SHARE,
	AS_WHOLE_CPU_SHARE,
	AS_MEMORY_SHARE,
};

static const struct process_column {
	const char *name, *heading;
	enum alcove_process_column source;
	enum style style;
} known[] = {
	{"user", "USER", ALCOVE_PROCESS_USER, AS_TEXT},
	{"uid", "UID", ALCOVE_PROCESS_UID, AS_TEXT},
	{"pid", "PID", ALCOVE_PROCESS_PID, AS_TEXT},
	{"ppid", "PPID", ALCOVE_PROCESS_PARENT, AS_TEXT},
	{"stat", "STAT", ALCOVE_PROCESS_STATE, AS_TEXT},
	{"state", "S", ALCOVE_PROCESS_STATE, AS_TEXT},
	{"tty", "TT", ALCOVE_PROCESS_TERMINAL, AS_TEXT},
	{"vsz", "VSZ", ALCOVE_PROCESS_VIRTUAL_KIB, AS_TEXT},
	{"rss", "RSS", ALCOVE_PROCESS_RESIDENT_KIB, AS_TEXT},
	{"comm", "COMMAND", ALCOVE_PROCESS_NAME, AS_TEXT},
	{"args", "COMMAND", ALCOVE_PROCESS_ARGUMENTS, AS_TEXT},
	{"command", "COMMAND", ALCOVE_PROCESS_ARGUMENTS, AS_TEXT},
	{"cmd", "CMD", ALCOVE_PROCESS_ARGUMENTS, AS_TEXT},
	{"time", "TIME", ALCOVE_PROCESS_CPU_MS, AS_CLOCK},
	{"bsdtime", "TIME", ALCOVE_PROCESS_CPU_MS, AS_MINUTES},
	{"etime", "ELAPSED", ALCOVE_PROCESS_AGE_MS, AS_CLOCK},
	{"stime", "STIME", ALCOVE_PROCESS_AGE_MS, AS_START},
	{"c", "C", ALCOVE_PROCESS_CPU_MS, AS_WHOLE_CPU_SHARE},
	{"%cpu", "%CPU", ALCOVE_PROCESS_CPU_MS, AS_CPU_SHARE},
	{"pcpu", "%CPU", ALCOVE_PROCESS_CPU_MS, AS_CPU_SHARE},
	{"%mem", "%MEM", ALCOVE_PROCESS_RESIDENT_KIB, AS_MEMORY_SHARE},
	{"pmem", "%MEM", ALCOVE_PROCESS_RESIDENT_KIB, AS_MEMORY_SHARE},
};

static int refuse(const char *word, struct error *error)
{
	return error_set(
		error, ENOTSUP,
		"'%.40s' is not supported, since no ps is run; use -ef, aux, or -o with user, uid, pid, ppid, stat, tty, vsz, rss, %%cpu, %%mem, time, etime, stime, comm or args",
		word);
}

static const struct process_column *find_column(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
		if (!strcmp(known[i].name, name))
			return &known[i];
	return NULL;
}

/* The list has NAME[=HEADING] between commas. */
static int choose_columns(struct process_table *processes, const char *list, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", list);
	const char *headings[TABLE_MAX_COLUMNS + 1] = {0};
	size_t count = 0;

	for (char *rest = copy, *heading; (heading = strsep(&rest, ",")); count++) {
		const char *name = strsep(&heading, "=");

		if (count == TABLE_MAX_COLUMNS)
			return error_set(error, EINVAL, "there can be %d columns",
					 TABLE_MAX_COLUMNS);
		if (!(processes->columns[count] = find_column(name)))
			return refuse(name, error);
		headings[count] = heading ?: processes->columns[count]->heading;
	}
	processes->table = table_with_headings(headings);
	return 0;
}

int process_table_open(struct process_table *processes, char *const *words, struct error *error)
{
	const char *usual = FULL_COLUMNS;
	scoped_memory char *chosen = NULL;

	for (; *words; words++) {
		/* These all mean every process, or whole lines. */
		const char *letters = *words + (**words == '-'),
			   *rest = letters + strspn(letters, "Aaefuwx");
		scoped_memory char *before = chosen;

		chosen = NULL;
		if (memchr(letters, 'u', (size_t)(rest - letters)))
			usual = USER_COLUMNS;
		if (*rest && (*rest != 'o' || (!rest[1] && !words[1])))
			return refuse(*words, error);
		if (*rest || before)
			chosen = memory_printf("%s%s%s", before ?: "", before && *rest ? "," : "",
					       !*rest	 ? ""
					       : rest[1] ? rest + 1
							 : *++words);
	}
	return choose_columns(processes, chosen ?: usual, error);
}

static int64_t amount_of(const char *text)
{
	return MAX(MIN(strtoll(text, NULL, 10), MAX_AMOUNT), 0);
}

static double share(int64_t part, const char *whole)
{
	return amount_of(whole) ? 100.0 * (double)part / (double)amount_of(whole) : 0;
}

static void add_start(struct table *table, int64_t age_seconds)
{
	time_t start = time(NULL) - age_seconds;
	struct tm parts;
	char text[32] = "?";

	if (localtime_r(&start, &parts))
		(void)strftime(text, sizeof(text), age_seconds < DAY_SECONDS ? "%H:%M" : "%b%d",
			       &parts);
	table_add(table, "%s", text);
}

static void add_cell(struct table *table, const struct process_column *column,
		     const char *const *fields)
{
	const char *text = fields[column->source];
	int64_t amount = amount_of(text), seconds = amount / 1000;

	if (column->style == AS_CLOCK)
		table_add(table, "%02" PRId64 ":%02" PRId64 ":%02" PRId64, seconds / 3600,
			  seconds / 60 % 60, seconds % 60);
	else if (column->style == AS_MINUTES)
		table_add(table, "%" PRId64 ":%02" PRId64, seconds / 60, seconds % 60);
	else if (column->style == AS_START)
		add_start(table, seconds);
	else if (column->style == AS_MEMORY_SHARE)
		table_add(table, "%.1f", share(amount, fields[ALCOVE_PROCESS_TOTAL_KIB]));
	else if (column->style != AS_TEXT)
		table_add(table, "%.*f", column->style == AS_CPU_SHARE,
			  share(amount, fields[ALCOVE_PROCESS_AGE_MS]));
	else if (column->source == ALCOVE_PROCESS_ARGUMENTS && !*text)
		table_add(table, "[%s]", fields[ALCOVE_PROCESS_NAME]);
	else
		table_add(table, "%s", text);
}

void process_table_add(struct process_table *processes, char *line)
{
	const char *fields[ALCOVE_PROCESS_COLUMNS];

	for (size_t i = 0; i < ALCOVE_PROCESS_COLUMNS; i++)
		fields[i] = strsep(&line, "\t") ?: "";
	for (size_t i = 0; i < processes->table.columns; i++)
		add_cell(&processes->table, processes->columns[i], fields);
}
