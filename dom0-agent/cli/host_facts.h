/* What "host check" needs to know, as Linux and the CPU tell it. */
#ifndef ALCOVE_CLI_HOST_FACTS_H
#define ALCOVE_CLI_HOST_FACTS_H

#include <stdbool.h>
#include <stdint.h>

struct host_facts {
	char *cpuinfo; /* the first CPU's part of /proc/cpuinfo; to be freed */
	bool runs_on_alcove;
	uint32_t hypervisor_abi;	/* if it does */
	bool cpu_offers_virtualisation; /* Linux drops the flag if the firmware has locked it off */
	bool is_svm_disabled;		/* known only to root, with the msr module loaded */
	uint32_t highest_apic_id;
	bool has_iommu_table;
	bool has_secure_boot;
	bool has_sibling_threads;
	bool has_kvm_module;
	uint64_t ram_bytes;
};

struct host_facts host_facts_gather(void);

#endif
