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

void vcpu_copy(struct vcpu *vcpu, const struct vcpu *frozen)
{
	const struct vcpu own = *vcpu;

	*vcpu = *frozen;
	vcpu->zone = own.zone;
	vcpu->nested_root = own.nested_root;
	vcpu->tsc_offset = own.tsc_offset;
	vcpu->control = memcpy(own.control, frozen->control, PAGE_BYTES);
	vcpu->context.xsave_area =
		memcpy(own.context.xsave_area, frozen->context.xsave_area, PAGE_BYTES);
	vcpu->tag = (struct tlb_tag){0};
	vcpu->exits = 0;
}

static void reset(struct vcpu *vcpu)
{
	memset(vcpu->gpr, 0, sizeof(vcpu->gpr));
	vcpu->rip = vcpu->efer = vcpu->cr3 = vcpu->cr4 = 0;
	vcpu->rflags = RFLAGS_FIXED;
	vcpu->event = (struct guest_event){0};
	vcpu->has_interrupt_shadow = vcpu->is_nmi_blocked = false;
	vcpu->tag = (struct tlb_tag){0};
	vcpu->activity = VCPU_ACTIVE;
	vcpu->needs_reset = true;
}

void vcpu_start_long_mode(struct vcpu *vcpu, const struct alcove_vcpu_start *start)
{
	reset(vcpu);
	vcpu->rip = start->rip;
	vcpu->gpr[ALCOVE_RSP] = start->rsp;
	vcpu->gpr[ALCOVE_RSI] = start->rsi;
	vcpu->cr0 = CR0_LONG_MODE;
	vcpu->cr3 = start->cr3;
	vcpu->cr4 = CR4_PAE;
	/* Woken through the mailbox, Linux meets no-execute bits before it writes EFER. */
	vcpu->efer = EFER_LME | EFER_LMA | EFER_NXE;
	vcpu->start = (struct start_segments){
		.code = {.selector = 0x10, .attributes = 0xa09b, .limit = UINT32_MAX},
		.data = {.selector = 0x18, .attributes = 0xc093, .limit = UINT32_MAX},
		.gdt = {.base = start->gdt_base, .limit = start->gdt_limit},
	};
}

void vcpu_start_real_mode(struct vcpu *vcpu, uint8_t sipi_vector)
{
	reset(vcpu);
	vcpu->cr0 = CR0_ET;
	vcpu->start = (struct start_segments){
		.code = {sipi_vector << 8, 0x9b, 0xffff, sipi_vector * PAGE_BYTES},
		.data = {.attributes = 0x93, .limit = 0xffff},
		.gdt = {.limit = 0xffff},
		.idt = {.limit = 0xffff},
	};
}

void vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit)
{
	if (vcpu->needs_reset) {
		virt->vcpu_reset(vcpu, &vcpu->start);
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
