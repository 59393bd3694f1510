#include "oci/log.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/printable.h"
#include "base/scope.h"
#include "base/timestamp.h"

static const char *log_path;
static bool is_log_json;

/* Engines read the file whether or not anything was said. */
void log_open(const char *path, bool is_json)
{
	log_path = path;
	is_log_json = is_json;
	if (path)
		scope_close(&(int){open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644)});
}

static char *format_line(const char *level, const char *text)
{
	struct timestamp_text now = timestamp_format(timestamp_now());
	scoped_json cJSON *entry = cJSON_CreateObject();

	json_set_string(entry, "level", level);
	json_set_string(entry, "msg", text);
	json_set_string(entry, "time", now.text);
	if (is_log_json)
		return cJSON_PrintUnformatted(entry);

	scoped_memory char *quoted = cJSON_PrintUnformatted(json_get(entry, "msg"));

	return memory_printf("time=\"%s\" level=%s msg=%s", now.text, level, quoted);
}

void log_message(const char *level, const char *text)
{
	char shown[ERROR_MESSAGE_BYTES];

	printable_copy(shown, sizeof(shown), text);

	scoped_memory char *line = format_line(level, shown);
	scoped_fd int file = log_path ? open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;

	if (file >= 0)
		dprintf(file, "%s\n", line);
	if (is_log_json && !log_path)
		dprintf(STDERR_FILENO, "%s\n", line);
	else
		dprintf(STDERR_FILENO, "alcove-oci: %s\n", shown);
}
