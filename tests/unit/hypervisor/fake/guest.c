/* Guests as scripts, and the TLB through which they reach memory. */
#include "fake/fake.h"

/* Stands for the one linear page in the TLB, whose other entries are guest-physical. */
#define LINEAR_PAGE UINT64_MAX

uint64_t fake_walk(phys_t root, uint64_t address, phys_t *frame)
{
	uint64_t entry = root;

	for (unsigned shift = 39;; shift -= 9) {
		entry = ((uint64_t *)(fake.memory + (entry & PTE_ADDRESS)))[address >> shift & 511];
		if (!(entry & 1))
			return 0;
		if (shift == 12 || (entry & PTE_LARGE)) {
			*frame = (entry & PTE_ADDRESS) +
				 align_down(address % BIT(shift), PAGE_BYTES);
			return entry;
		}
	}
}

/* AMD matches on the ASID alone. Intel matches on the EPT root, and for linear pages the VPID. */
static struct fake_translation key_for(const struct fake_entry *entry, uint64_t page)
{
	return (struct fake_translation){
		.tag = entry->tags_by_root && page != LINEAR_PAGE ? 0 : entry->tag,
		.root = entry->tags_by_root ? entry->root : 0,
		.page = page,
	};
}

static struct fake_translation *find_cached(struct fake_translation key)
{
	for (unsigned i = 0; i < FAKE_CPU->tlb_count; i++) {
		struct fake_translation *cached = &FAKE_CPU->tlb[i];

		if (cached->tag == key.tag && cached->root == key.root && cached->page == key.page)
			return cached;
	}
	return NULL;
}

static uint64_t *translate(const struct fake_entry *entry, uint64_t page, const struct fake_op *op)
{
	struct fake_translation key = key_for(entry, page);
	struct fake_translation *cached = find_cached(key);

	if (!cached) {
		uint64_t leaf = fake_walk(entry->root, op->address, &key.frame);

		if (!leaf)
			return NULL;
		key.is_writable = leaf & PTE_WRITABLE;
		FAKE_CPU->tlb_count -= FAKE_CPU->tlb_count == COUNT_OF(FAKE_CPU->tlb);
		cached = &FAKE_CPU->tlb[FAKE_CPU->tlb_count++];
		*cached = key;
	}
	if (op->code == OP_STORE && !cached->is_writable) {
		*cached = FAKE_CPU->tlb[--FAKE_CPU->tlb_count];
		return NULL;
	}
	return (uint64_t *)(fake.memory + cached->frame + op->address % PAGE_BYTES);
}

static bool touch(const struct fake_entry *entry, struct fake_script *script, struct fake_op *op)
{
	bool is_linear = op->code == OP_LOAD_LINEAR;

	op->address = is_linear ? fake.linear_target : op->address;

	uint64_t *word = translate(entry, is_linear ? LINEAR_PAGE : op->address / PAGE_BYTES, op);

	if (word && op->code == OP_STORE)
		*word = op->value;
	else if (word)
		script->loaded = *word;
	return word;
}

static void remap_linear(const struct fake_entry *entry, uint64_t address)
{
	struct fake_translation *cached = find_cached(key_for(entry, LINEAR_PAGE));

	fake.linear_target = address;
	if (cached)
		*cached = FAKE_CPU->tlb[--FAKE_CPU->tlb_count];
}

/* False if the operation exits. */
static bool execute(const struct fake_entry *entry, struct fake_script *script, struct fake_op *op)
{
	switch (op->code) {
	case OP_LOAD:
	case OP_STORE:
	case OP_LOAD_LINEAR:
		return touch(entry, script, op);
	case OP_REMAP_LINEAR:
		remap_linear(entry, op->address);
		return true;
	case OP_CALL:
		op->function();
		return true;
	case OP_RDMSR:
	case OP_WRMSR:
	case OP_XSETBV:
		entry->gpr[ALCOVE_RCX] = op->address;
		entry->gpr[ALCOVE_RAX] = (uint32_t)op->value;
		entry->gpr[ALCOVE_RDX] = op->value >> 32;
		if (op->code == OP_XSETBV || entry->traps_msr(op->address))
			return false;
		if (op->code == OP_WRMSR)
			*fake_msr(op->address) = op->value;
		script->loaded = *fake_msr(op->address);
		return true;
	case OP_CPUID:
		entry->gpr[ALCOVE_RAX] = op->address;
		entry->gpr[ALCOVE_RCX] = op->value;
		return false;
	default:
		return false;
	}
}

static struct fake_script *script_of(const uint64_t *gpr)
{
	const struct vcpu *vcpu = (const void *)((const char *)gpr - offsetof(struct vcpu, gpr));

	return vcpu->zone ? &fake.zone : &fake.dom0;
}

struct fake_exit fake_play(struct fake_entry entry)
{
	struct fake_script *script = script_of(entry.gpr);
	struct fake_op *first = &script->ops[script->next];

	if (entry.event & EVENT_VALID) {
		if (script->next < script->count && first->is_event_stack &&
		    !touch(&entry, script, first))
			return (struct fake_exit){*first, entry.event};
		assert_true(script->delivered_count < COUNT_OF(script->delivered));
		script->delivered[script->delivered_count++] = entry.event;
	}
	while (script->next < script->count) {
		struct fake_op *op = &script->ops[script->next];

		if (execute(&entry, script, op)) {
			script->next++;
			continue;
		}
		/* An access that faults runs again. */
		script->next += op->code > OP_LOAD_LINEAR;
		return (struct fake_exit){.op = *op};
	}
	script->next = script->count = 0;
	return (struct fake_exit){.op.code = OP_NONE};
}

unsigned fake_length(enum fake_opcode code)
{
	if (code == OP_HALT)
		return 1;
	return code == OP_HYPERCALL || code == OP_XSETBV ? 3 : 2;
}
