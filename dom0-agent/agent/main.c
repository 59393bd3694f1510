/* alcove-agent: keeps the zones of this host, and serves the API. */
#include <err.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/api/metrics_server.h"
#include "agent/api/server.h"
#include "agent/audit/audit.h"
#include "agent/features/identity/identity.h"
#include "agent/features/network/networks.h"
#include "agent/features/network/resolver_files.h"
#include "agent/features/secrets/secrets.h"
#include "agent/host/admission.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/host/templates.h"
#include "agent/host/threads.h"
#include "agent/lifecycle/recovery.h"
#include "base/scope.h"
#include "protocol/api.h"

static const char usage[] =
	"Usage: alcove-agent [--check-settings FILE]\n"
	"\n"
	"Runs in the foreground and logs to stderr. Zones go on running when it stops.\n"
	"With --check-settings, prints what it would make of a settings file, and exits.\n";

static int check_settings(const char *path)
{
	struct settings settings;
	struct error error;

	if (settings_load(path, &settings, &error))
		errx(EXIT_FAILURE, "%s", error.message);

	scoped_json cJSON *description = settings_describe(&settings);
	scoped_memory char *text = cJSON_Print(description);

	return puts(text) < 0;
}

static void prepare_process(void)
{
	struct rlimit files;

	/* Every launch forks, and each further arena would be more to copy. */
	mallopt(M_ARENA_MAX, 1);
	umask(077);
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

int main(int argc, char **argv)
{
	struct error error;

	json_abort_without_memory();
	if (argc == 3 && !strcmp(argv[1], "--check-settings"))
		return check_settings(argv[2]);
	if (argc > 1) {
		bool is_asked = !strcmp(argv[1], "--help");

		return fputs(usage, is_asked ? stdout : stderr) < 0 || !is_asked;
	}
	prepare_process();

	int listener = host_open(&error) ? -1 : server_listen(&error);

	if (listener >= 0)
		admission_start();
	if (listener < 0 || cgroup_prepare_host(&error) || threads_prepare(&error) ||
	    secrets_start(HOST_STATE_FOLDER "/secrets", host.settings.secrets_key_file, &error) ||
	    resolver_files_start(&error) || audit_start(&error) || identity_start(&error) ||
	    networks_load(&error) || recovery_run(CGROUP_FOLDER, &error))
		errx(EXIT_FAILURE, "%s", error.message);
	networks_sweep();
	/* Another program may have the port, and zones matter more than their figures. */
	if (host.settings.metrics.is_enabled && metrics_server_start(&error))
		warnx("no metrics on %s: %s", host.settings.metrics.listen, error.message);
	templates_start();
	identity_begin_making_keys();
	warnx("version " ALCOVE_VERSION " serves " API_SOCKET_PATH);
	server_run(listener);
}
