#include "zone/apic.h"

#include "base/lock.h"
#include "vcpu/vcpu.h"
#include "zone/apic_timer.h"
#include "zone/ipi.h"
#include "zone/pv_eoi.h"

enum apic_msr {
	APIC_ID = 0x802,
	APIC_VERSION = 0x803,
	APIC_TASK_PRIORITY = 0x808,
	APIC_PROCESSOR_PRIORITY = 0x80a,
	APIC_EOI = 0x80b,
	APIC_LOGICAL_ID = 0x80d,
	APIC_SPURIOUS = 0x80f,
	APIC_IN_SERVICE = 0x810,
	APIC_TRIGGER_MODE = 0x818,
	APIC_REQUESTED = 0x820,
	APIC_ERROR_STATUS = 0x828,
	APIC_COMMAND = 0x830,
	APIC_LVT_THERMAL = 0x833,
	APIC_LVT_ERROR = 0x837,
	APIC_SELF_IPI = 0x83f,
};

#define VERSION_WITH_SIX_LVTS 0x50014
#define SPURIOUS_ENABLED 0x100
#define PRIORITY_CLASS 0xf0
#define FIRST_LEGAL_VECTOR 16

void apic_reset(struct apic *apic)
{
	for (unsigned i = 0; i < APIC_VECTOR_WORDS; i++) {
		shared_store(&apic->requested[i], 0);
		apic->in_service[i] = 0;
	}
	for (unsigned i = 0; i < COUNT_OF(apic->lvt); i++)
		apic->lvt[i] = APIC_LVT_MASKED;
	apic->is_pv_eoi_offered = false;
	apic->pv_eoi_msr = 0;
	apic->command = 0;
	apic->task_priority = 0;
	apic->spurious = 0xff;
	apic->timer = (struct apic_timer){.lvt = APIC_LVT_MASKED};
}

void apic_save(const struct apic *apic, struct alcove_apic_record *record)
{
	*record = (struct alcove_apic_record){
		.command = apic->command,
		.pv_eoi_msr = apic->pv_eoi_msr,
		.timer_due_tsc = apic->timer.due_tsc,
		.signals = shared_load(&apic->signals),
		.task_priority = apic->task_priority,
		.spurious = apic->spurious,
		.timer_lvt = apic->timer.lvt,
		.timer_count = apic->timer.initial_count,
		.timer_divide = apic->timer.divide,
	};
	for (unsigned i = 0; i < APIC_VECTOR_WORDS; i++)
		record->requested[i] = shared_load(&apic->requested[i]);
	memcpy(record->in_service, apic->in_service, sizeof(apic->in_service));
	memcpy(record->lvt, apic->lvt, sizeof(apic->lvt));
}

void apic_load(struct apic *apic, const struct alcove_apic_record *record)
{
	apic->command = record->command;
	apic->pv_eoi_msr = record->pv_eoi_msr;
	shared_store(&apic->signals, record->signals);
	apic->task_priority = record->task_priority & 0xff;
	apic->spurious = record->spurious & 0x1ff;
	apic->timer = (struct apic_timer){record->timer_lvt, record->timer_count,
					  record->timer_divide, record->timer_due_tsc};
	apic_raise_all(apic, record->requested);
	shared_and(&apic->requested[0], ~(BIT(FIRST_LEGAL_VECTOR) - 1));
	memcpy(apic->in_service, record->in_service, sizeof(apic->in_service));
	memcpy(apic->lvt, record->lvt, sizeof(apic->lvt));
}

static unsigned highest_vector(const uint64_t *words)
{
	for (unsigned i = APIC_VECTOR_WORDS; i-- > 0;) {
		uint64_t word = shared_load(&words[i]);

		if (word)
			return i * 64 + 63 - __builtin_clzll(word);
	}
	return 0;
}

static unsigned processor_priority(const struct apic *apic)
{
	return max_u64(apic->task_priority, highest_vector(apic->in_service) & PRIORITY_CLASS);
}

void apic_raise(struct apic *apic, unsigned vector)
{
	if (vector >= FIRST_LEGAL_VECTOR)
		shared_or(&apic->requested[vector / 64], BIT(vector % 64));
}

void apic_raise_all(struct apic *apic, const uint64_t vectors[APIC_VECTOR_WORDS])
{
	for (unsigned i = 0; i < APIC_VECTOR_WORDS; i++) {
		if (vectors[i])
			shared_or(&apic->requested[i], vectors[i]);
	}
}

bool apic_has_requests(const struct apic *apic)
{
	return highest_vector(apic->requested);
}

unsigned apic_next_vector(struct apic *apic)
{
	unsigned vector = highest_vector(apic->requested);

	if (!vector || !(apic->spurious & SPURIOUS_ENABLED))
		return 0;
	return (vector & PRIORITY_CLASS) > processor_priority(apic) ? vector : 0;
}

void apic_accept(struct apic *apic, unsigned vector)
{
	shared_and(&apic->requested[vector / 64], ~BIT(vector % 64));
	apic->in_service[vector / 64] |= BIT(vector % 64);
}

void apic_end_interrupt(struct apic *apic)
{
	unsigned vector = highest_vector(apic->in_service);

	apic->in_service[vector / 64] &= ~BIT(vector % 64);
}

static uint64_t base_msr(const struct vcpu *vcpu)
{
	return 0xfee00000 | APIC_BASE_ENABLED | APIC_BASE_X2APIC |
	       (vcpu->id ? 0 : APIC_BASE_BOOT_CPU);
}

static uint32_t bitmap_register(const uint64_t *words, unsigned index)
{
	return shared_load(&words[index / 2]) >> (index % 2 * 32);
}

bool apic_read(struct vcpu *vcpu, uint32_t msr, uint64_t *value)
{
	const struct apic *apic = &vcpu->apic;

	pv_eoi_settle(vcpu);
	switch (msr) {
	case MSR_APIC_BASE:
		*value = base_msr(vcpu);
		return true;
	case APIC_ID:
		*value = vcpu->id;
		return true;
	case APIC_VERSION:
		*value = VERSION_WITH_SIX_LVTS;
		return true;
	case APIC_TASK_PRIORITY:
		*value = apic->task_priority;
		return true;
	case APIC_PROCESSOR_PRIORITY:
		*value = processor_priority(apic);
		return true;
	case APIC_LOGICAL_ID:
		*value = ipi_logical_id(vcpu->id);
		return true;
	case APIC_SPURIOUS:
		*value = apic->spurious;
		return true;
	case APIC_IN_SERVICE ... APIC_IN_SERVICE + 7:
		*value = bitmap_register(apic->in_service, msr - APIC_IN_SERVICE);
		return true;
	case APIC_REQUESTED ... APIC_REQUESTED + 7:
		*value = bitmap_register(apic->requested, msr - APIC_REQUESTED);
		return true;
	case APIC_TRIGGER_MODE ... APIC_TRIGGER_MODE + 7:
	case APIC_ERROR_STATUS:
		*value = 0;
		return true;
	case APIC_COMMAND:
		*value = apic->command;
		return true;
	case APIC_LVT_THERMAL ... APIC_LVT_ERROR:
		*value = apic->lvt[msr - APIC_LVT_THERMAL];
		return true;
	default:
		return apic_timer_read(vcpu, msr, value);
	}
}

bool apic_write(struct vcpu *vcpu, uint32_t msr, uint64_t value)
{
	struct apic *apic = &vcpu->apic;

	if (value > UINT32_MAX && msr != APIC_COMMAND && msr != MSR_TSC_DEADLINE)
		return false;
	switch (msr) {
	case MSR_APIC_BASE:
		return value == base_msr(vcpu);
	case APIC_TASK_PRIORITY:
		apic->task_priority = value & 0xff;
		return true;
	case APIC_EOI:
		pv_eoi_settle(vcpu);
		if (!value)
			apic_end_interrupt(apic);
		return !value;
	case APIC_SPURIOUS:
		apic->spurious = value & 0x1ff;
		return true;
	case APIC_ERROR_STATUS:
		return !value;
	case APIC_COMMAND:
		apic->command = value;
		ipi_send(vcpu, value);
		return true;
	case APIC_LVT_THERMAL ... APIC_LVT_ERROR:
		apic->lvt[msr - APIC_LVT_THERMAL] = value & 0x1a7ff;
		return true;
	case APIC_SELF_IPI:
		apic_raise(apic, value & 0xff);
		return true;
	default:
		return apic_timer_write(vcpu, msr, value);
	}
}
