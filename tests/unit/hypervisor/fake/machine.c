/* The vendor-neutral half of the seam. */
#include "fake/fake.h"

#include <sys/mman.h>

struct fake fake;

static struct {
	uint32_t leaf, subleaf;
	struct cpuid value;
} leaves[256];
static unsigned leaf_count;
static bool is_window_open;

struct cpuid *fake_cpuid(uint32_t leaf, uint32_t subleaf)
{
	if (leaf != 0x7 && leaf != 0xb && leaf != 0xd)
		subleaf = 0;
	for (unsigned i = 0; i < leaf_count; i++) {
		if (leaves[i].leaf == leaf && leaves[i].subleaf == subleaf)
			return &leaves[i].value;
	}
	assert_true(leaf_count < COUNT_OF(leaves));
	leaves[leaf_count] = (typeof(leaves[0])){.leaf = leaf, .subleaf = subleaf};
	return &leaves[leaf_count++].value;
}

static uint64_t *find_msr(struct fake_cpu *cpu, uint32_t number, bool creates)
{
	for (unsigned i = 0; i < cpu->msr_count; i++) {
		if (cpu->msrs[i].number == number)
			return &cpu->msrs[i].value;
	}
	if (!creates)
		return NULL;
	assert_true(cpu->msr_count < COUNT_OF(cpu->msrs));
	cpu->msrs[cpu->msr_count].number = number;
	return &cpu->msrs[cpu->msr_count++].value;
}

uint64_t *fake_msr(uint32_t number)
{
	return find_msr(FAKE_CPU, number, true);
}

void fake_msr_everywhere(uint32_t number, uint64_t value)
{
	for (unsigned i = 0; i < FAKE_CPUS; i++)
		*find_msr(&fake.cpus[i], number, true) = value;
}

static void describe_cpu(void)
{
	static const uint32_t msrs[] = {
		MSR_EFER,      MSR_PAT,	     MSR_STAR,		 MSR_LSTAR,
		MSR_CSTAR,     MSR_SFMASK,   MSR_KERNEL_GS_BASE, MSR_TSC_AUX,
		MSR_SPEC_CTRL, MSR_XSS,	     MSR_U_CET,		 MSR_PERF_GLOBAL_CTRL,
		MSR_DEBUGCTL,  MSR_MTRR_CAP, MSR_PRED_CMD,
	};
	const uint32_t all = UINT32_MAX;

	*fake_cpuid(0, 0) = (struct cpuid){.eax = 0x1f};
	*fake_cpuid(1, 0) = (struct cpuid){0xa10f11, 0x07100800, all & ~BIT(5), all};
	*fake_cpuid(7, 0) = (struct cpuid){1, all, all & ~BIT(4), all};
	*fake_cpuid(0xa, 0) = (struct cpuid){.eax = 4};
	/* x87 to PKRU, and AMX, which zones are not offered. */
	*fake_cpuid(0xd, 0) = (struct cpuid){0x602e7, 576, 11008, 0};
	*fake_cpuid(0xd, 1) = (struct cpuid){.eax = 0xf};
	*fake_cpuid(0xd, 9) = (struct cpuid){8, 2688, 0, 0};
	*fake_cpuid(0x80000000, 0) = (struct cpuid){.eax = 0x80000021};
	*fake_cpuid(0x80000001, 0) = (struct cpuid){0, 0, all & ~(BIT(2) | BIT(22)), all};
	for (size_t i = 0; i < COUNT_OF(msrs); i++)
		fake_msr_everywhere(msrs[i], 0);
	fake_msr_everywhere(MSR_MTRR_DEF_TYPE, BIT(11) | MEMORY_WRITE_BACK);
	/* It claims to have none of the flaws. */
	fake_msr_everywhere(MSR_ARCH_CAPABILITIES, all & ~BIT(28));
}

void fake_power_on(enum alcove_backend vendor)
{
	if (fake.memory)
		munmap(fake.memory, FAKE_MEMORY_BYTES);
	memset(&fake, 0, sizeof(fake));
	fake.memory = mmap(NULL, FAKE_MEMORY_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	assert_ptr_not_equal(fake.memory, MAP_FAILED);
	fake.tsc = 1000000000;
	for (unsigned i = 0; i < FAKE_CPUS; i++)
		fake.cpus[i].xcr0 = XSTATE_X87;
	leaf_count = 0;
	is_window_open = false;
	memset(cpus, 0, sizeof(cpus));
	cpu_count = 0;
	describe_cpu();
	if (vendor == ALCOVE_BACKEND_SVM)
		fake_svm_power_on();
	else
		fake_vmx_power_on();
}

struct cpu *this_cpu(void)
{
	return &cpus[fake.cpu_index];
}

void cpu_park(void)
{
	if (!fake.on_halt)
		fail_msg("the host stopped: %s", fake.console);
	longjmp(*fake.on_halt, 1);
}

void cpu_wait(uint64_t tsc_ticks)
{
	fake.tsc += tsc_ticks;
	if (fake.on_wait)
		fake.on_wait();
}

void host_apic_send(uint32_t apic_id, uint32_t command)
{
	fake.sent_ipi = (uint64_t)apic_id << 32 | command;
}

bool host_apic_has_request(void)
{
	return fake.has_host_interrupt;
}

void machine_reset(void)
{
	fake.was_reset = true;
	cpu_park();
}

void console_write(const char *text, size_t length)
{
	if (strlen(fake.console) + length >= sizeof(fake.console))
		fake.console[0] = '\0';
	strncat(fake.console, text, length);
}

struct cpuid cpuid_read(uint32_t leaf, uint32_t subleaf)
{
	return *fake_cpuid(leaf, subleaf);
}

uint64_t tsc_read(void)
{
	return fake.tsc;
}

bool msr_try_read(uint32_t msr, uint64_t *value)
{
	const uint64_t *slot = find_msr(FAKE_CPU, msr, false);

	if (slot)
		*value = *slot;
	return slot;
}

bool msr_try_write(uint32_t msr, uint64_t value)
{
	uint64_t *slot = msr == fake.unwritable_msr ? NULL : find_msr(FAKE_CPU, msr, false);

	if (slot)
		*slot = value;
	if (slot && fake.on_msr_write)
		fake.on_msr_write(msr, value);
	return slot;
}

uint64_t msr_read(uint32_t msr)
{
	uint64_t value = 0;

	if (!msr_try_read(msr, &value))
		fail_msg("#GP in the hypervisor, reading MSR %#x", msr);
	return value;
}

void msr_write(uint32_t msr, uint64_t value)
{
	if (!msr_try_write(msr, value))
		fail_msg("#GP in the hypervisor, writing MSR %#x", msr);
}

uint64_t xcr0_read(void)
{
	return FAKE_CPU->xcr0;
}

bool xcr0_try_write(uint64_t value)
{
	bool is_valid = (value & XSTATE_X87) && !(value & ~(uint64_t)fake_cpuid(0xd, 0)->eax) &&
			(value & (XSTATE_SSE | XSTATE_AVX)) != XSTATE_AVX;

	if (is_valid)
		FAKE_CPU->xcr0 = value;
	return is_valid;
}

/* In words. */
enum {
	XSAVE_MXCSR = 3,
	XSAVE_HEADER = 64,
	XSAVE_PAST_HEADER = 72
};

/* Like the real ones, these pass over what XCR0 does not enable. */
void xstate_save(void *area, uint64_t components)
{
	for (unsigned i = 0; i < COUNT_OF(FAKE_CPU->xstate); i++) {
		if (components & FAKE_CPU->xcr0 & BIT(i))
			((uint64_t *)area)[XSAVE_PAST_HEADER + i] = FAKE_CPU->xstate[i];
	}
}

void xstate_restore(const void *area, uint64_t components)
{
	const uint64_t *words = area;

	if ((words[XSAVE_HEADER] & ~FAKE_CPU->xcr0) || words[XSAVE_HEADER + 1] ||
	    words[XSAVE_HEADER + 2] || (uint32_t)words[XSAVE_MXCSR] > UINT16_MAX)
		fail_msg("#GP in the hypervisor, restoring an XSAVE area");
	for (unsigned i = 0; i < COUNT_OF(FAKE_CPU->xstate); i++) {
		if (components & FAKE_CPU->xcr0 & BIT(i))
			FAKE_CPU->xstate[i] = words[XSAVE_PAST_HEADER + i];
	}
}

uint64_t register_read(enum system_register which)
{
	return FAKE_CPU->registers[which];
}

void register_write(enum system_register which, uint64_t value)
{
	FAKE_CPU->registers[which] = value;
}

struct host_tables host_tables(void)
{
	return (struct host_tables){.code_selector = 8, .data_selector = 16, .tss_selector = 24};
}

void *window_open(phys_t frame, uint64_t bytes)
{
	assert_false(is_window_open);
	assert_true(frame % bytes == 0 && frame < FAKE_MEMORY_BYTES);
	is_window_open = true;

	/* The MSR stands for the state of the L1 cache, which is now filled again. */
	uint64_t *is_l1_flushed = find_msr(FAKE_CPU, MSR_FLUSH_CMD, false);

	if (is_l1_flushed)
		*is_l1_flushed = 0;
	return fake.memory + frame;
}

void window_close(void *window)
{
	assert_true(is_window_open && window);
	is_window_open = false;
}

void cache_flush_page(const void *page)
{
	assert_true(is_window_open && page);
	fake.pages_flushed++;
}

void *heap_map(struct range range)
{
	return fake.memory + range.start;
}
