#include "agent/features/network/budgets.h"

#include <fcntl.h>
#include <stdio.h>

#include "agent/features/network/ledgers.h"
#include "agent/zone/store.h"
#include "base/file.h"
#include "base/scope.h"

#define DRAFT_NAME STORE_BUDGET_NAME ".new"

bool budgets_are_needed(const struct zone_config *config)
{
	for_each(secret, config->wanted_secrets)
		if (secret->terms.requests)
			return true;
	return config->policy.limits.bytes_out;
}

/* For a zone that has no file. */
static int derive_from_ledger(const struct zone *zone, struct budget *budget, struct error *error)
{
	scoped_memory struct ledger *ledger = ledgers_load(zone, error);
	struct grant_uses *uses = budget->grants;

	if (!ledger)
		return -1;
	/* A new one would be a second. */
	if (zone->lineage.parent[0] && budgets_are_needed(zone->config))
		return error_set(error, ENOENT,
				 "the " STORE_BUDGET_NAME " that it shares is missing");
	*budget = (struct budget){BUDGET_VERSION, .bytes_out = ledger->bytes_out};
	for_each(secret, zone->config->wanted_secrets) {
		(void)snprintf(uses->name, sizeof(uses->name), "%s", secret->name);
		(uses++)->count = ledgers_count_uses(ledger->grants, secret->name);
	}
	return 0;
}

static int make_file(const struct zone *zone, int folder, struct error *error)
{
	struct budget budget;

	if (derive_from_ledger(zone, &budget, error))
		return -1;

	scoped_fd int draft = file_create(folder, DRAFT_NAME, O_WRONLY | O_TRUNC);

	if (draft < 0 || file_write_fd(draft, &budget, sizeof(budget)) || fsync(draft) ||
	    renameat(folder, DRAFT_NAME, folder, STORE_BUDGET_NAME))
		return error_from_errno(error, "cannot write the zone's " STORE_BUDGET_NAME);
	return 0;
}

static int open_file(int folder, struct budget *budget, struct error *error)
{
	scoped_fd int fd = openat(folder, STORE_BUDGET_NAME, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return error_from_errno(error, "cannot open the zone's " STORE_BUDGET_NAME);
	if (pread(fd, budget, sizeof(*budget), 0) != sizeof(*budget) ||
	    budget->version != BUDGET_VERSION)
		return error_set(error, EIO,
				 "the zone's " STORE_BUDGET_NAME
				 " is damaged, or needs a newer agent");
	return take_fd(&fd);
}

int budgets_open(const struct zone *zone, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	struct budget budget;

	if (folder < 0 ||
	    (faccessat(folder, STORE_BUDGET_NAME, F_OK, 0) && make_file(zone, folder, error)))
		return -1;
	return open_file(folder, &budget, error);
}

int budgets_ensure(const struct zone *zone, struct error *error)
{
	if (!budgets_are_needed(zone->config))
		return 0;

	scoped_fd int fd = budgets_open(zone, error);

	return fd < 0 ? -1 : 0;
}

int budgets_read(const struct zone *zone, struct budget *budget, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	if (folder < 0)
		return -1;

	scoped_fd int fd = open_file(folder, budget, error);

	if (fd >= 0)
		return 0;
	return error->code == ENOENT ? derive_from_ledger(zone, budget, error) : -1;
}

void budgets_describe_damage(const struct zone *zone, cJSON *object)
{
	struct error error;
	struct budget budget;

	if (budgets_read(zone, &budget, &error))
		json_set_string(object, "error", error.message);
}
