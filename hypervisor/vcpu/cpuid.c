#include "vcpu/cpuid.h"

#include "silicon/model.h"
#include "zone/zone.h"

#define LEAF_KVM 0x40000000
#define LEAF_LAST_HYPERVISOR 0x4fffffff
#define ZONE_LAST_LEAF 0xd
#define ZONE_LAST_EXTENDED_LEAF 0x80000008

#define ALL UINT32_MAX
#define BITS(first, last) (uint32_t)(BIT((last) + 1) - BIT(first))

#define LEAF1_ECX_DEBUG_STORE (BIT(2) | BIT(4))
#define LEAF1_ECX_VMX BIT(5)
#define LEAF1_ECX_SMX BIT(6)
#define LEAF1_ECX_X2APIC BIT(21)
#define LEAF1_ECX_TSC_DEADLINE BIT(24)
#define LEAF1_ECX_OSXSAVE BIT(27)
#define LEAF1_ECX_HYPERVISOR BIT(31)
#define LEAF1_EDX_DEBUG_STORE BIT(21)
#define LEAF1_EDX_HTT BIT(28)
#define LEAF6_EAX_ARAT BIT(2)
#define LEAF6_EAX_FEEDBACK (BIT(19) | BIT(23))
#define LEAF7_EBX_TRACE BIT(25)
#define LEAF7_ECX_OSPKE BIT(4)
#define EXTENDED1_ECX_SVM BIT(2)
#define EXTENDED1_ECX_SKINIT BIT(12)
#define EXTENDED8_EBX_INVLPGB BIT(3)

#define KVM_NO_IO_DELAY BIT(1)
#define KVM_CLOCK BIT(3)
#define KVM_EOI BIT(6)
#define KVM_UNHALT BIT(7)
#define KVM_SEND_IPI BIT(11)
#define KVM_CLOCK_IS_STABLE BIT(24)
#define KVM_HINT_DEDICATED_CPUS BIT(0)
#define ZONE_KVM_FEATURES                                                                          \
	(KVM_NO_IO_DELAY | KVM_CLOCK | KVM_EOI | KVM_UNHALT | KVM_SEND_IPI | KVM_CLOCK_IS_STABLE)

/* SSE3, PCLMUL; SSSE3; FMA, CX16; PCID; SSE4; MOVBE, POPCNT; AES, XSAVE; AVX, F16C, RDRAND */
#define ZONE_LEAF1_ECX                                                                             \
	(BITS(0, 1) | BIT(9) | BITS(12, 13) | BIT(17) | BITS(19, 20) | BITS(22, 23) |              \
	 BITS(25, 26) | BITS(28, 30))
/* FPU to PAE; CX8, APIC; SEP; PGE; CMOV, PAT, PSE36; CLFLUSH; MMX to SSE2. No MCE or MTRRs. */
#define ZONE_LEAF1_EDX                                                                             \
	(BITS(0, 6) | BITS(8, 9) | BIT(11) | BIT(13) | BITS(15, 17) | BIT(19) | BITS(23, 26))
/* FSGSBASE; BMI1; AVX2 to INVPCID; no FCS; AVX-512, RDSEED, ADX, SMAP; CLFLUSHOPT, CLWB; SHA */
#define ZONE_LEAF7_EBX                                                                             \
	(BIT(0) | BIT(3) | BITS(5, 10) | BIT(13) | BITS(16, 21) | BITS(23, 24) | BITS(28, 31))
/* VBMI, UMIP, PKU; VBMI2; GFNI to BITALG; VPOPCNTDQ; RDPID; MOVDIRI, MOVDIR64B */
#define ZONE_LEAF7_ECX (BITS(1, 3) | BIT(6) | BITS(8, 12) | BIT(14) | BIT(22) | BITS(27, 28))
/* FSRM; VP2INTERSECT; MD_CLEAR; SERIALIZE; FP16; IBRS, STIBP; ARCH_CAPABILITIES; SSBD */
#define ZONE_LEAF7_EDX                                                                             \
	(BIT(4) | BIT(8) | BIT(10) | BIT(14) | BIT(23) | BITS(26, 27) | BIT(29) | BIT(31))
/* LAHF; LZCNT, SSE4A, misaligned SSE, PREFETCHW */
#define ZONE_EXTENDED1_ECX (BIT(0) | BITS(5, 8))
/* AMD's copies of leaf 1; SYSCALL; NX; MMX extensions; 1 GiB pages, RDTSCP; long mode */
#define ZONE_EXTENDED1_EDX                                                                         \
	((ZONE_LEAF1_EDX & BITS(0, 17)) | BIT(20) | BITS(22, 24) | BITS(26, 27) | BIT(29))
/* CLZERO; XSAVEERPTR; IBPB; IBRS, STIBP; SSBD; not affected by SSB; by BTC */
#define ZONE_EXTENDED8_EBX (BIT(0) | BIT(2) | BIT(12) | BITS(14, 15) | BIT(24) | BIT(26) | BIT(29))

#define ANY_SUBLEAF UINT32_MAX

/* The host's bits that a zone may see. A leaf that is not here reads as zeros. */
static const struct {
	uint32_t leaf, subleaf;
	struct cpuid mask;
} zone_leaves[] = {
	{0x0, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x1, ANY_SUBLEAF, {ALL, BITS(8, 15), ZONE_LEAF1_ECX, ZONE_LEAF1_EDX}},
	{0x2, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x4, ANY_SUBLEAF, {BITS(0, 9), ALL, ALL, ALL}}, /* caches, but not who shares them */
	{0x7, 0, {0, ZONE_LEAF7_EBX, ZONE_LEAF7_ECX, ZONE_LEAF7_EDX}},
	{0x80000000, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x80000001, ANY_SUBLEAF, {ALL, 0, ZONE_EXTENDED1_ECX, ZONE_EXTENDED1_EDX}},
	{0x80000002, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x80000003, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x80000004, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x80000005, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x80000006, ANY_SUBLEAF, {ALL, ALL, ALL, ALL}},
	{0x80000007, ANY_SUBLEAF, {0, 0, 0, BIT(8)}}, /* the invariant TSC */
	{0x80000008, ANY_SUBLEAF, {BITS(0, 15), ZONE_EXTENDED8_EBX, 0, 0}},
};

static struct cpuid allowed_host_bits(uint32_t leaf, uint32_t subleaf)
{
	for (size_t i = 0; i < COUNT_OF(zone_leaves); i++) {
		const struct cpuid *mask = &zone_leaves[i].mask;

		if (zone_leaves[i].leaf != leaf ||
		    (zone_leaves[i].subleaf != ANY_SUBLEAF && zone_leaves[i].subleaf != subleaf))
			continue;
		struct cpuid host = cpuid_if_present(leaf, subleaf);

		return (struct cpuid){host.eax & mask->eax, host.ebx & mask->ebx,
				      host.ecx & mask->ecx, host.edx & mask->edx};
	}
	return (struct cpuid){0};
}

/* Only the standard format is offered, so sizes and offsets are the host's. */
static struct cpuid zone_xstate_leaf(uint32_t subleaf)
{
	uint64_t offered = context_zone_xstates();
	struct cpuid host = cpuid_read(0xd, subleaf);

	if (subleaf == 1)
		return (struct cpuid){.eax = host.eax & BIT(0)}; /* XSAVEOPT */
	if (subleaf > 1)
		return subleaf < 64 && (offered & BIT(subleaf)) ? host : (struct cpuid){0};

	unsigned last = 63 - __builtin_clzll(offered);
	struct cpuid component = last > 1 ? cpuid_read(0xd, last) : (struct cpuid){.ebx = 576};

	/* EBX follows XCR0, and the zone's is in the CPU. */
	return (struct cpuid){offered, host.ebx, component.ebx + component.eax, 0};
}

static uint32_t core_id_bits(const struct vcpu *vcpu)
{
	return vcpu->zone->vcpu_count > 1 ? 32 - __builtin_clz(vcpu->zone->vcpu_count - 1) : 0;
}

/* One package, whose cores have one thread each. */
static struct cpuid zone_topology_leaf(const struct vcpu *vcpu, uint32_t level)
{
	if (level == 0)
		return (struct cpuid){0, 1, 0x100, vcpu->id};
	if (level == 1)
		return (struct cpuid){core_id_bits(vcpu), vcpu->zone->vcpu_count, 0x201, vcpu->id};
	return (struct cpuid){0, 0, level & 0xff, vcpu->id};
}

static struct cpuid zone_leaf(const struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf)
{
	struct cpuid result = allowed_host_bits(leaf, subleaf);

	switch (leaf) {
	case 0x0:
		result.eax = ZONE_LAST_LEAF;
		break;
	case 0x1:
		result.ebx |= vcpu->id << 24 | BIT(core_id_bits(vcpu)) << 16;
		result.ecx |= LEAF1_ECX_X2APIC | LEAF1_ECX_TSC_DEADLINE | LEAF1_ECX_HYPERVISOR;
		result.edx |= LEAF1_EDX_HTT;
		break;
	case 0x6:
		result.eax = LEAF6_EAX_ARAT;
		break;
	case 0xb:
		return zone_topology_leaf(vcpu, subleaf);
	case 0xd:
		return zone_xstate_leaf(subleaf);
	case 0x80000000:
		result.eax = ZONE_LAST_EXTENDED_LEAF;
		break;
	case 0x80000008:
		result.ecx = core_id_bits(vcpu) << 12 | (vcpu->zone->vcpu_count - 1);
		break;
	default:
		break;
	}
	return result;
}

/* Without virtualisation, and without what makes the CPU write to memory behind the hypervisor. */
static struct cpuid dom0_leaf(uint32_t leaf, uint32_t subleaf)
{
	struct cpuid result = cpuid_read(leaf, subleaf);

	switch (leaf) {
	case 0x1:
		result.ecx &= ~(LEAF1_ECX_VMX | LEAF1_ECX_SMX | LEAF1_ECX_OSXSAVE |
				LEAF1_ECX_DEBUG_STORE);
		result.edx &= ~LEAF1_EDX_DEBUG_STORE;
		break;
	case 0x6:
		result.eax &= ~LEAF6_EAX_FEEDBACK;
		break;
	case 0x7:
		result.ebx &= subleaf ? ALL : ~LEAF7_EBX_TRACE;
		break;
	case 0x80000001:
		result.ecx &= ~(EXTENDED1_ECX_SVM | EXTENDED1_ECX_SKINIT);
		break;
	case 0x80000008:
		result.ebx &= ~EXTENDED8_EBX_INVLPGB;
		break;
	case 0x8000000a: /* SVM's features */
	case 0x8000001f: /* memory encryption */
		return (struct cpuid){0};
	default:
		break;
	}
	return result;
}

static struct cpuid signature(uint32_t last_leaf, const char text[12])
{
	uint32_t words[3];

	memcpy(words, text, sizeof(words));
	return (struct cpuid){last_leaf, words[0], words[1], words[2]};
}

/* What a KVM beneath offers with no MSR or hypercall, since those do not reach it from dom0. */
static struct cpuid dom0_kvm_features(void)
{
	struct cpuid outer = outer_kvm_features();

	return (struct cpuid){.eax = outer.eax & KVM_WIDE_MSI_DESTINATION,
			      .edx = outer.edx & KVM_HINT_DEDICATED_CPUS};
}

/*
 * Linux takes a paravirtual clock only from a hypervisor that it knows, so zones get KVM's
 * signature. dom0 gets it only if it is true, and then keeps x2APIC without interrupt remapping.
 */
static struct cpuid hypervisor_leaf(const struct vcpu *vcpu, uint32_t leaf)
{
	if (leaf == LEAF_KVM && (vcpu->zone || outer_first_leaf(KVM_SIGNATURE)))
		return signature(LEAF_KVM + 1, KVM_SIGNATURE);
	if (leaf == LEAF_KVM + 1)
		return vcpu->zone ? (struct cpuid){.eax = ZONE_KVM_FEATURES} : dom0_kvm_features();
	if (leaf == ALCOVE_CPUID_LEAF)
		return signature(ALCOVE_CPUID_LEAF + 1, ALCOVE_CPUID_SIGNATURE);
	if (leaf == ALCOVE_CPUID_LEAF + 1)
		return (struct cpuid){.eax = ALCOVE_ABI_VERSION};
	return (struct cpuid){0};
}

struct cpuid cpuid_for_guest(const struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf)
{
	if (leaf >= LEAF_KVM && leaf <= LEAF_LAST_HYPERVISOR)
		return hypervisor_leaf(vcpu, leaf);

	struct cpuid result =
		vcpu->zone ? zone_leaf(vcpu, leaf, subleaf) : dom0_leaf(leaf, subleaf);

	/* Two bits mirror CR4, which must be the guest's and not ours. */
	if (leaf == 1 && (vcpu->cr4 & CR4_OSXSAVE))
		result.ecx |= LEAF1_ECX_OSXSAVE;
	if (leaf == 7 && subleaf == 0 && (vcpu->cr4 & CR4_PKE))
		result.ecx |= LEAF7_ECX_OSPKE;
	return result;
}
