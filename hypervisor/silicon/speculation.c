#include "silicon/speculation.h"

#include "machine/machine.h"
#include "silicon/errata.h"
#include "silicon/model.h"

/* IA32_ARCH_CAPABILITIES. "NO" means that the CPU does not have that flaw. */
#define RDCL_NO BIT(0)
#define OUTER_HYPERVISOR_FLUSHES_L1 BIT(3)
#define MDS_NO BIT(5)
#define PAGE_SIZE_CHANGE_NO BIT(6)
#define HAS_TSX_CONTROL BIT(7)
#define TAA_NO BIT(8)
#define STALE_MMIO_NO (BIT(13) | BIT(14) | BIT(15))
#define VERW_CLEARS_REGISTER_FILES BIT(28)

#define LEAF7_EBX_RTM BIT(11)
#define LEAF7_EDX_MD_CLEAR BIT(10)
#define LEAF7_EDX_IBPB BIT(26)
#define LEAF7_EDX_L1_FLUSH BIT(28)
#define LEAF7_EDX_CAPABILITIES BIT(29)
#define EXTENDED8_EBX_IBPB BIT(12)
#define EXTENDED8_EBX_BTC_NO BIT(29)
#define PRED_CMD_SELECTIVE BIT(7)
#define EXTENDED21_EAX_IBPB_CLEARS_TYPES BIT(28)
#define EXTENDED21_EAX_SRSO_NO BIT(29)
#define EXTENDED21_ECX_TSA_NO (BIT(1) | BIT(2))

struct defences defences;

static bool lacks(uint64_t bits, uint64_t wanted)
{
	return ~bits & wanted;
}

/* A CPU that does not deny a flaw is taken to have it. */
static uint32_t needed_by_intel(struct cpuid features)
{
	uint64_t claims =
		features.edx & LEAF7_EDX_CAPABILITIES ? msr_read(MSR_ARCH_CAPABILITIES) : 0;
	bool has_tsx = (features.ebx & LEAF7_EBX_RTM) || (claims & HAS_TSX_CONTROL);
	uint32_t needed = 0;

	if (!(claims & (RDCL_NO | OUTER_HYPERVISOR_FLUSHES_L1)))
		needed |= ALCOVE_DEFENCE_L1_CACHE;
	if (lacks(claims, MDS_NO | STALE_MMIO_NO) || (has_tsx && lacks(claims, TAA_NO)) ||
	    (claims & VERW_CLEARS_REGISTER_FILES))
		needed |= ALCOVE_DEFENCE_BUFFERS;
	if (lacks(claims, PAGE_SIZE_CHANGE_NO))
		needed |= ALCOVE_DEFENCE_SMALL_PAGES;
	return needed;
}

static uint32_t needed_by_amd(unsigned family)
{
	struct cpuid claims = cpuid_if_present(0x80000021, 0);
	bool mispredicts_returns =
		family >= 0x17 ? lacks(claims.eax, EXTENDED21_EAX_SRSO_NO)
			       : lacks(cpuid_if_present(0x80000008, 0).ebx, EXTENDED8_EBX_BTC_NO);
	uint32_t needed = mispredicts_returns && !errata_keep_returns_from_zones()
				  ? ALCOVE_DEFENCE_PREDICTORS_AT_EXIT
				  : 0;

	if (family >= 0x19 && lacks(claims.ecx, EXTENDED21_ECX_TSA_NO))
		needed |= ALCOVE_DEFENCE_BUFFERS;
	return needed;
}

/* From Zen 3 on it takes microcode, which brings another command too, and may not say so. */
static bool barrier_clears_branch_types(struct cpu_model cpu)
{
	return cpu.family < 0x19 ||
	       (cpuid_if_present(0x80000021, 0).eax & EXTENDED21_EAX_IBPB_CLEARS_TYPES) ||
	       msr_try_write(MSR_PRED_CMD, PRED_CMD_SELECTIVE);
}

void speculation_choose(void)
{
	struct cpu_model cpu = cpu_model();
	struct cpuid features = cpuid_if_present(7, 0);
	uint32_t needed = ALCOVE_DEFENCE_PREDICTORS | ALCOVE_DEFENCE_RETURN_STACK |
			  (cpu.is_amd ? needed_by_amd(cpu.family) : needed_by_intel(features));
	uint32_t possible = ALCOVE_DEFENCE_RETURN_STACK | ALCOVE_DEFENCE_SMALL_PAGES;

	if ((features.edx & LEAF7_EDX_IBPB) ||
	    (cpuid_if_present(0x80000008, 0).ebx & EXTENDED8_EBX_IBPB))
		possible |= ALCOVE_DEFENCE_PREDICTORS | ALCOVE_DEFENCE_PREDICTORS_AT_EXIT;
	if (features.edx & LEAF7_EDX_L1_FLUSH)
		possible |= ALCOVE_DEFENCE_L1_CACHE;
	/* AMD's microcode makes VERW clear them without saying so in CPUID. */
	if (cpu.is_amd || (features.edx & LEAF7_EDX_MD_CLEAR))
		possible |= ALCOVE_DEFENCE_BUFFERS;
	defences = (struct defences){needed & possible, needed & ~possible};
	if ((needed & ALCOVE_DEFENCE_PREDICTORS_AT_EXIT) && !barrier_clears_branch_types(cpu))
		defences.missing |= ALCOVE_DEFENCE_PREDICTORS_AT_EXIT;
}

void speculation_enter_zone(void)
{
	if (defences.used & ALCOVE_DEFENCE_L1_CACHE)
		msr_write(MSR_FLUSH_CMD, 1);
}

/* dom0 runs between any two zones, so this also keeps those apart. */
void speculation_return_to_dom0(void)
{
	if ((defences.used & ALCOVE_DEFENCE_PREDICTORS) &&
	    !(defences.used & ALCOVE_DEFENCE_PREDICTORS_AT_EXIT))
		msr_write(MSR_PRED_CMD, 1);
}
