/*
 * For "host check". Facts are gathered first and judged apart, so that tests can judge any host.
 * Each judgement is an array of {"check", "result": "ok|warning|failure", "message"}.
 */
#ifndef ALCOVE_CLI_HOST_CHECK_H
#define ALCOVE_CLI_HOST_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#include "base/json.h"

/* As Linux and the CPU tell it. */
struct host_facts {
	char *cpuinfo; /* the first CPU's part of /proc/cpuinfo; to be freed */
	bool runs_on_alcove;
	uint32_t hypervisor_abi;	/* if it does */
	bool cpu_offers_virtualisation; /* Linux drops the flag if the firmware has locked it off */
	bool is_svm_disabled;		/* known only to root, with the msr module loaded */
	uint32_t thread_count;
	bool has_iommu_table;
	bool has_secure_boot;
	bool has_sibling_threads;
	bool has_kvm_module;
	bool needs_hyper_v;
	uint64_t ram_bytes;
};

struct host_facts host_facts_gather(void);

/* Whether it could boot the hypervisor. */
cJSON *host_check_plain(const struct host_facts *facts);

/* Why no agent can answer, if the running hypervisor is of another ABI; or else NULL. */
cJSON *host_check_abi(const struct host_facts *facts);

/* How well the hypervisor protects it, from the answer to host.info. */
cJSON *host_check_running(const struct host_facts *facts, const cJSON *info);

#endif
