#include "zone/record.h"

#include "memory/physical.h"
#include "vcpu/cpuid.h"
#include "vcpu/msr.h"
#include "zone/pvclock.h"

#define XSAVE_OFFSET offsetof(struct alcove_vcpu_record, xsave)
#define ADDRESS_BITS 48

static void list_features(const struct vcpu *vcpu, uint32_t words[ALCOVE_FEATURE_WORDS])
{
	/* With no CR4, which two of the bits mirror. */
	const struct vcpu blank = {.zone = vcpu->zone};
	struct cpuid basic = cpuid_for_guest(&blank, 1, 0), more = cpuid_for_guest(&blank, 7, 0);
	struct cpuid extended = cpuid_for_guest(&blank, 0x80000001, 0);
	const uint32_t found[ALCOVE_FEATURE_WORDS] = {
		cpuid_for_guest(&blank, 0, 0).ebx,
		basic.ecx,
		basic.edx,
		more.ebx,
		more.ecx,
		more.edx,
		extended.ecx,
		extended.edx,
		cpuid_for_guest(&blank, 0x80000008, 0).ebx,
		cpuid_for_guest(&blank, 0xd, 1).eax << 16 | context_zone_xstates(),
	};

	memcpy(words, found, sizeof(found));
}

static uint64_t saved_msr(struct vcpu *vcpu, uint32_t msr)
{
	const uint64_t *value = context_msr(&vcpu->context, msr);

	return value ? *value : 0;
}

static uint32_t flags_of(const struct vcpu *vcpu)
{
	return (vcpu->activity != VCPU_AWAITS_START ? ALCOVE_VCPU_STARTED : 0) |
	       (vcpu->activity == VCPU_HALTED ? ALCOVE_VCPU_HALTED : 0) |
	       (shared_load(&vcpu->apic.is_unhalted) ? ALCOVE_VCPU_UNHALTED : 0) |
	       (vcpu->has_interrupt_shadow ? ALCOVE_VCPU_INTERRUPT_SHADOW : 0) |
	       (vcpu->is_nmi_blocked ? ALCOVE_VCPU_NMI_BLOCKED : 0) |
	       (shared_load(&vcpu->nmi_is_pending) ? ALCOVE_VCPU_NMI_PENDING : 0) |
	       (vcpu->apic.is_pv_eoi_offered ? ALCOVE_VCPU_PV_EOI_OFFERED : 0);
}

enum alcove_status record_save(struct vcpu *vcpu, phys_t record)
{
	struct alcove_vcpu_registers saved = {
		.version = ALCOVE_VCPU_RECORD_VERSION,
		.flags = flags_of(vcpu),
		.clock = pvclock_read(vcpu->zone),
		.rip = vcpu->rip,
		.efer = vcpu->efer,
		.pat = vcpu->visible_pat,
		.xcr0 = vcpu->context.xcr0,
		.tsc_aux = saved_msr(vcpu, MSR_TSC_AUX),
		.spec_ctrl = saved_msr(vcpu, MSR_SPEC_CTRL),
		.pvclock_msr = vcpu->pvclock_msr,
		.event = vcpu->event.info,
		.error_code = vcpu->event.error_code,
	};

	/* An entry that the CPU refused may have left the hypervisor's state in its place. */
	if (shared_load(&vcpu->zone->stop_reason))
		return ALCOVE_ERR_STATE;
	list_features(vcpu, saved.features);
	vcpu_read_core(vcpu, &saved.core);
	apic_save(&vcpu->apic, &saved.apic);
	memcpy(saved.gpr, vcpu->gpr, sizeof(saved.gpr));
	memcpy(saved.debug_address, vcpu->context.debug_address, sizeof(saved.debug_address));
	physical_write(record, &saved, sizeof(saved));
	physical_write(record + XSAVE_OFFSET, vcpu->context.xsave_area, PAGE_BYTES);
	return ALCOVE_OK;
}

static bool has_features(const struct vcpu *vcpu, const uint32_t needed[ALCOVE_FEATURE_WORDS])
{
	uint32_t present[ALCOVE_FEATURE_WORDS], lacking = 0;

	list_features(vcpu, present);
	for (unsigned i = 1; i < ALCOVE_FEATURE_WORDS; i++)
		lacking |= needed[i] & ~present[i];
	return needed[0] == present[0] && !lacking;
}

static bool is_canonical(uint64_t address)
{
	return (address + BIT(ADDRESS_BITS - 1)) >> ADDRESS_BITS == 0;
}

/* The CPU checks the rest of the core at the entry, and then only the zone is stopped. */
static bool is_sound(const struct alcove_vcpu_registers *saved)
{
	const struct alcove_vcpu_core *core = &saved->core;
	bool are_canonical = is_canonical(core->syscall_msrs[ALCOVE_LSTAR]) &&
			     is_canonical(core->syscall_msrs[ALCOVE_CSTAR]) &&
			     is_canonical(core->syscall_msrs[ALCOVE_KERNEL_GS_BASE]);

	for (unsigned name = ALCOVE_FS; name < ALCOVE_SEGMENTS; name++)
		are_canonical &= is_canonical(core->segments[name].base);
	return are_canonical && core->syscall_msrs[ALCOVE_SFMASK] <= UINT32_MAX &&
	       core->privilege <= 3 && core->spec_ctrl <= UINT8_MAX &&
	       !(saved->efer & ~ZONE_EFER_BITS) && !(saved->flags & ~ALCOVE_VCPU_FLAGS);
}

static bool load_msr(struct context *context, uint32_t msr, uint64_t value)
{
	uint64_t *place = context_msr(context, msr);

	if (place)
		*place = value;
	return place || !value;
}

static bool load_context(struct context *context, const struct alcove_vcpu_registers *saved,
			 phys_t record)
{
	physical_read(context->xsave_area, record + XSAVE_OFFSET, PAGE_BYTES);
	context->xcr0 = saved->xcr0;
	memcpy(context->debug_address, saved->debug_address, sizeof(saved->debug_address));
	return load_msr(context, MSR_TSC_AUX, saved->tsc_aux) &&
	       load_msr(context, MSR_SPEC_CTRL, saved->spec_ctrl) && context_is_loadable(context);
}

/* The TSC's rate may be another here, so the zone's clock gets a new base and a new scale. */
static enum alcove_status load_clock(struct vcpu *vcpu, const struct alcove_vcpu_registers *saved)
{
	struct zone *zone = vcpu->zone;
	struct alcove_clock_record before = zone->clock;

	if (!vcpu->id)
		zone->clock = saved->clock;

	enum outcome outcome = pvclock_write_time(vcpu, saved->pvclock_msr);

	if (outcome != OUTCOME_DONE) {
		zone->clock = before;
		return outcome == OUTCOME_FAULT ? ALCOVE_ERR_INVALID : ALCOVE_ERR_NO_MEMORY;
	}
	vcpu->tsc_offset = vcpu->id ? zone->vcpus[0]->tsc_offset : saved->clock.tsc - tsc_read();
	return ALCOVE_OK;
}

static void load_rest(struct vcpu *vcpu, const struct alcove_vcpu_registers *saved)
{
	uint32_t flags = saved->flags;

	vcpu_set_core(vcpu, &saved->core);
	apic_load(&vcpu->apic, &saved->apic);
	memcpy(vcpu->gpr, saved->gpr, sizeof(vcpu->gpr));
	vcpu->rip = saved->rip;
	vcpu->efer = saved->efer;
	vcpu->visible_pat = saved->pat;
	event_note_interrupted(vcpu, saved->event, saved->error_code);
	if (flags & ALCOVE_VCPU_STARTED)
		vcpu->activity = flags & ALCOVE_VCPU_HALTED ? VCPU_HALTED : VCPU_ACTIVE;
	shared_store(&vcpu->apic.is_unhalted, flags & ALCOVE_VCPU_UNHALTED);
	vcpu->has_interrupt_shadow = flags & ALCOVE_VCPU_INTERRUPT_SHADOW;
	vcpu->is_nmi_blocked = flags & ALCOVE_VCPU_NMI_BLOCKED;
	shared_store(&vcpu->nmi_is_pending, flags & ALCOVE_VCPU_NMI_PENDING);
	vcpu->apic.is_pv_eoi_offered = flags & ALCOVE_VCPU_PV_EOI_OFFERED;
}

enum alcove_status record_load(struct vcpu *vcpu, phys_t record)
{
	struct alcove_vcpu_registers saved;
	struct context context = {0}, old = vcpu->context;

	physical_read(&saved, record, sizeof(saved));
	if (vcpu->activity != VCPU_AWAITS_START)
		return ALCOVE_ERR_STATE;
	if (saved.version != ALCOVE_VCPU_RECORD_VERSION || !is_sound(&saved))
		return ALCOVE_ERR_INVALID;
	if (!has_features(vcpu, saved.features))
		return ALCOVE_ERR_OTHER_CPU;
	if (!context_init(&context, HEAP_FOR_ZONE))
		return ALCOVE_ERR_NO_MEMORY;

	enum alcove_status status = load_context(&context, &saved, record)
					    ? load_clock(vcpu, &saved)
					    : ALCOVE_ERR_INVALID;

	if (status == ALCOVE_OK) {
		vcpu->context = context;
		load_rest(vcpu, &saved);
	}
	context_destroy(status == ALCOVE_OK ? &old : &context);
	return status;
}
