#include "agent/rates.h"

#include "base/units.h"

/* Above what an honest workload asks of one vCPU, and below what a fast disk gives a host. */
const struct vmm_rates rates_default = {.disk_operations = 50000,
					.disk_bytes = GIB,
					.console_bytes = 256 * KIB,
					.device_accesses = 200000};

static int check_size(const char *text, struct error *error)
{
	uint64_t bytes;

	return units_parse_size(text, &bytes, error);
}

const struct field rates_fields[] = {
	{"disk_operations", FIELD_INTEGER, .max = UINT32_MAX},
	{"disk_bytes", FIELD_STRING, .check = check_size},
	{"console_bytes", FIELD_STRING, .check = check_size},
	{"device_accesses", FIELD_INTEGER, .max = UINT32_MAX},
	{0},
};

static uint64_t read_size(const cJSON *rates, const char *key, uint64_t bytes)
{
	struct error ignored;

	if (json_get(rates, key))
		units_parse_size(json_string(rates, key, ""), &bytes, &ignored);
	return bytes;
}

struct vmm_rates rates_read(const cJSON *rates, struct vmm_rates fallback)
{
	return (struct vmm_rates){
		.disk_operations = (uint64_t)json_integer(rates, "disk_operations",
							  (int64_t)fallback.disk_operations),
		.disk_bytes = read_size(rates, "disk_bytes", fallback.disk_bytes),
		.console_bytes = read_size(rates, "console_bytes", fallback.console_bytes),
		.device_accesses = (uint64_t)json_integer(rates, "device_accesses",
							  (int64_t)fallback.device_accesses),
	};
}

cJSON *rates_describe(const struct vmm_rates *rates)
{
	cJSON *object = cJSON_CreateObject();

	json_set_integer(object, "disk_operations", (int64_t)rates->disk_operations);
	json_set_integer(object, "disk_bytes", (int64_t)rates->disk_bytes);
	json_set_integer(object, "console_bytes", (int64_t)rates->console_bytes);
	json_set_integer(object, "device_accesses", (int64_t)rates->device_accesses);
	return object;
}
