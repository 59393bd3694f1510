/* Turning AMD-V on. AMD APM volume 2, "Enabling SVM" and "MSR Intercepts". */
#include "machine/machine.h"
#include "svm/backend.h"
#include "vcpu/msr.h"

#define NPT_PAGE (PTE_PRESENT | PTE_WRITABLE | PTE_USER | PTE_ACCESSED)
#define MSRS_PER_MAP_RANGE 0x2000

struct svm_host svm_host;

/* The host's PAT entry 0 is write-back, and the MTRRs still apply under NPT. */
static uint64_t leaf_bits(enum memory_type type)
{
	(void)type;
	return NPT_PAGE | PTE_DIRTY;
}

static const struct pte_format npt_format = {.table_bits = NPT_PAGE, .leaf_bits = leaf_bits};

/* Two bits for each MSR, for reading and for writing. */
static void flip_msr(uint8_t *map, uint32_t msr)
{
	static const uint32_t range_starts[] = {0, 0xc0000000, 0xc0010000};

	for (unsigned i = 0; i < COUNT_OF(range_starts); i++) {
		uint32_t index = msr - range_starts[i];

		if (index < MSRS_PER_MAP_RANGE)
			map[(i * MSRS_PER_MAP_RANGE + index) / 4] ^= 3 << (index % 4 * 2);
	}
}

static phys_t make_map(size_t bytes, bool traps_by_default, const uint32_t *other_msrs)
{
	uint8_t *map = memset(heap_take(bytes, PAGE_BYTES), traps_by_default ? 0xff : 0, bytes);

	while (other_msrs && *other_msrs)
		flip_msr(map, *other_msrs++);
	return heap_address(map);
}

static const char *probe(void)
{
	struct cpuid svm = cpuid_if_present(SVM_LEAF, 0);
	bool has_1g_pages = cpuid_read(0x80000001, 0).edx & BIT(26);

	if (!(svm.edx & SVM_FEATURE_NPT))
		return "nested paging (NPT)";
	if (svm.ebx < 2)
		return "address space identifiers for guests";
	virt_limits = (struct virt_limits){svm.ebx - 1, has_1g_pages ? GIB : LARGE_PAGE_BYTES};
	svm_host = (struct svm_host){
		.features = svm.edx,
		.port_map = make_map(SVM_PORT_MAP_BYTES, true, NULL),
		.dom0_msr_map = make_map(SVM_MSR_MAP_BYTES, false, msr_dom0_trapped),
		.zone_msr_map = make_map(SVM_MSR_MAP_BYTES, true, msr_zone_direct),
	};
	return NULL;
}

static const char *cpu_enable(void)
{
	if (msr_read(MSR_VM_CR) & VM_CR_SVM_DISABLED)
		return "is locked off in the firmware; enable SVM in its settings";
	/* An INIT would restart a parked CPU on the bare machine. As an exception, it panics. */
	msr_try_write(MSR_VM_CR, msr_read(MSR_VM_CR) | VM_CR_REDIRECT_INIT);
	msr_write(MSR_EFER, msr_read(MSR_EFER) | EFER_SVME);
	msr_write(MSR_VM_HSAVE_PA, heap_address(heap_take(PAGE_BYTES, PAGE_BYTES)));
	return NULL;
}

/* AMD flushes guest translations only as part of VMRUN. */
static void flush_tlb(void)
{
	this_cpu()->flush_is_due = true;
}

const struct virt_ops svm_ops = {
	.name = "AMD-V",
	.id = ALCOVE_BACKEND_SVM,
	.nested_format = &npt_format,
	.probe = probe,
	.cpu_enable = cpu_enable,
	.flush_tlb = flush_tlb,
	.vcpu_load = svm_vcpu_load,
	.vcpu_unload = svm_vcpu_unload,
	.vcpu_read_core = svm_vcpu_read_core,
	.vcpu_reset = svm_vcpu_reset,
	.vcpu_enter = svm_vcpu_enter,
	.vcpu_set_fault_address = svm_vcpu_set_fault_address,
};
