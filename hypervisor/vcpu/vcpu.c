#include "vcpu/vcpu.h"

#include "base/x86.h"
#include "machine/image.h"
#include "silicon/speculation.h"

_Static_assert(sizeof(struct vcpu) <= PAGE_BYTES, "a vCPU is one heap page");
_Static_assert(offsetof(struct vcpu, defences) == offsetof(struct vcpu, gpr) + DEFENCES_OFFSET,
	       "asm");
_Static_assert(DEFENCE_PREDICTORS_AT_EXIT == ALCOVE_DEFENCE_PREDICTORS_AT_EXIT, "asm");
_Static_assert(DEFENCE_RETURN_STACK == ALCOVE_DEFENCE_RETURN_STACK, "asm");
_Static_assert(DEFENCE_BUFFERS == ALCOVE_DEFENCE_BUFFERS, "asm");

struct vcpu *vcpu_create(struct zone *zone, unsigned id, const struct page_table *nested)
{
	struct vcpu *vcpu = heap_alloc_page(nested->priority);

	if (!vcpu)
		return NULL;
	vcpu->control = heap_alloc_page(nested->priority);
	if (!vcpu->control || !context_init(&vcpu->context, nested->priority)) {
		vcpu_destroy(vcpu);
		return NULL;
	}
	vcpu->zone = zone;
	vcpu->id = id;
	vcpu->defences = zone ? defences.used : 0;
	vcpu->nested_root = heap_address(nested->root);
	/* A zone's own PAT has no effect: see MEMORY_ZONE_RAM. */
	vcpu->pat = zone ? PAT_ALL_WRITE_BACK : PAT_RESET;
	vcpu->visible_pat = PAT_RESET;
	return vcpu;
}

void vcpu_destroy(struct vcpu *vcpu)
{
	if (!vcpu)
		return;
	context_destroy(&vcpu->context);
	heap_free_page(vcpu->control);
	heap_free_page(vcpu);
}

void vcpu_read_core(struct vcpu *vcpu, struct alcove_vcpu_core *core)
{
	*core = vcpu->core;
	if (!vcpu->needs_reset && vcpu->activity != VCPU_AWAITS_START)
		virt->vcpu_read_core(vcpu, core);
}

void vcpu_set_core(struct vcpu *vcpu, const struct alcove_vcpu_core *core)
{
	vcpu->core = *core;
	vcpu->rflags = core->rflags;
	vcpu->cr0 = core->cr0;
	vcpu->cr3 = core->cr3;
	vcpu->cr4 = core->cr4;
	vcpu->tag = (struct tlb_tag){0};
	vcpu->needs_reset = true;
}

void vcpu_freeze(struct vcpu *vcpu)
{
	struct alcove_vcpu_core core;

	vcpu_read_core(vcpu, &core);
	vcpu_set_core(vcpu, &core);
}

void vcpu_copy(struct vcpu *vcpu, struct vcpu *original)
{
	const struct vcpu own = *vcpu;
	struct alcove_vcpu_core core;

	vcpu_read_core(original, &core);
	*vcpu = *original;
	vcpu->zone = own.zone;
	vcpu->nested_root = own.nested_root;
	vcpu->tsc_offset = own.tsc_offset;
	vcpu->control = own.control;
	memset(vcpu->backend, 0, sizeof(vcpu->backend));
	vcpu->context.xsave_area =
		memcpy(own.context.xsave_area, original->context.xsave_area, PAGE_BYTES);
	vcpu->is_claimed = false;
	vcpu->exits = 0;
	vcpu_set_core(vcpu, &core);
}

/* The core has its code segment, its tables and its control registers. */
static void start(struct vcpu *vcpu, struct alcove_vcpu_core *core, struct alcove_segment data)
{
	for (unsigned name = ALCOVE_ES; name <= ALCOVE_GS; name++)
		core->segments[name] = name == ALCOVE_CS ? core->segments[name] : data;
	core->segments[ALCOVE_LDT] = (struct alcove_segment){.attributes = 0x82, .limit = 0xffff};
	core->segments[ALCOVE_TR] = (struct alcove_segment){.attributes = 0x8b, .limit = 0xffff};
	core->rflags = RFLAGS_FIXED;
	core->dr6 = DR6_RESET;
	core->dr7 = DR7_RESET;
	vcpu_set_core(vcpu, core);
	memset(vcpu->gpr, 0, sizeof(vcpu->gpr));
	vcpu->rip = vcpu->efer = 0;
	vcpu->event = (struct guest_event){0};
	vcpu->has_interrupt_shadow = vcpu->is_nmi_blocked = false;
	vcpu->activity = VCPU_ACTIVE;
}

void vcpu_start_long_mode(struct vcpu *vcpu, const struct alcove_vcpu_start *request)
{
	struct alcove_vcpu_core core = {
		.segments[ALCOVE_CS] = {0x10, 0xa09b, UINT32_MAX, 0},
		.segments[ALCOVE_GDT] = {.base = request->gdt_base, .limit = request->gdt_limit},
		.cr0 = CR0_LONG_MODE,
		.cr3 = request->cr3,
		.cr4 = CR4_PAE,
	};

	start(vcpu, &core, (struct alcove_segment){0x18, 0xc093, UINT32_MAX, 0});
	vcpu->rip = request->rip;
	vcpu->gpr[ALCOVE_RSP] = request->rsp;
	vcpu->gpr[ALCOVE_RSI] = request->rsi;
	/* Woken through the mailbox, Linux meets no-execute bits before it writes EFER. */
	vcpu->efer = EFER_LME | EFER_LMA | EFER_NXE;
}

void vcpu_start_real_mode(struct vcpu *vcpu, uint8_t sipi_vector)
{
	struct alcove_vcpu_core core = {
		.segments[ALCOVE_CS] = {sipi_vector << 8, 0x9b, 0xffff, sipi_vector * PAGE_BYTES},
		.segments[ALCOVE_GDT].limit = 0xffff,
		.segments[ALCOVE_IDT].limit = 0xffff,
		.cr0 = CR0_ET,
	};

	start(vcpu, &core, (struct alcove_segment){0, 0x93, 0xffff, 0});
}

void vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit)
{
	if (vcpu->needs_reset) {
		virt->vcpu_reset(vcpu);
		vcpu->needs_reset = false;
	}
	event_choose(vcpu);
	tlb_prepare_entry(&vcpu->tag);
	*exit = (struct vm_exit){0};
	/* Last, since choosing an event can walk the pool and its tables. */
	if (vcpu->zone)
		speculation_enter_zone();
	virt->vcpu_enter(vcpu, exit);
}

void vcpu_skip_instruction(struct vcpu *vcpu, unsigned length)
{
	vcpu->rip += length;
	if (!vcpu->is_64bit)
		vcpu->rip &= UINT32_MAX;
	vcpu->has_interrupt_shadow = false;
}
