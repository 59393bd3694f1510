/* The seam's single instructions. */
#include "machine/image.h"
#include "machine/machine.h"
#include "silicon/model.h"

#define LEAF1_ECX_MWAIT BIT(3)

#define CACHE_LINE_BYTES 64

#define RESET_CONTROL_PORT 0xcf9
#define RESET_SYSTEM 0x2
#define RESET_NOW 0x4
#define KEYBOARD_COMMAND_PORT 0x64
#define KEYBOARD_PULSE_RESET 0xfe

struct cpu *this_cpu(void)
{
	char *frame = __builtin_frame_address(0);
	char *top = frame + (STACK_BYTES - (uint64_t)frame % STACK_BYTES);

	return ((struct cpu **)top)[-1];
}

/* SDM, "MWAIT Extensions for Advanced Power Management". -1 where HLT does as well. */
static int deepest_sleep_hint(void)
{
	struct cpu_model model = cpu_model();
	uint32_t substates = cpuid_if_present(5, 0).edx;

	if (model.is_amd || model.is_virtual || !(cpuid_read(1, 0).ecx & LEAF1_ECX_MWAIT))
		return -1;
	for (int state = 7; state > 0; state--) {
		int count = substates >> 4 * state & 0xf;

		if (count)
			return (state - 1) << 4 | (count - 1);
	}
	return -1;
}

/* A core sleeps no deeper than its lighter thread, and that would cost the other cores turbo. */
void cpu_park(void)
{
	static const _Alignas(CACHE_LINE_BYTES) char unwritten[CACHE_LINE_BYTES];

	for (int hint = deepest_sleep_hint();;) {
		if (hint < 0) {
			__asm__ volatile("cli; hlt");
			continue;
		}
		__asm__ volatile("cli; monitor" : : "a"(unwritten), "c"(0), "d"(0));
		__asm__ volatile("mwait" : : "a"(hint), "c"(0));
	}
}

void cpu_wait(uint64_t tsc_ticks)
{
	for (uint64_t start = tsc_read(); tsc_read() - start < tsc_ticks;)
		__builtin_ia32_pause();
}

void machine_reset(void)
{
	static const uint16_t no_idt[5];

	port_write(RESET_CONTROL_PORT, RESET_SYSTEM);
	port_write(RESET_CONTROL_PORT, RESET_SYSTEM | RESET_NOW);
	port_write(KEYBOARD_COMMAND_PORT, KEYBOARD_PULSE_RESET);
	__asm__ volatile("lidt %0; int3" : : "m"(no_idt));
	cpu_park();
}

struct cpuid cpuid_read(uint32_t leaf, uint32_t subleaf)
{
	struct cpuid result;

	__asm__ volatile("cpuid"
			 : "=a"(result.eax), "=b"(result.ebx), "=c"(result.ecx), "=d"(result.edx)
			 : "a"(leaf), "c"(subleaf));
	return result;
}

uint64_t tsc_read(void)
{
	return __builtin_ia32_rdtsc();
}

uint64_t msr_read(uint32_t msr)
{
	uint32_t low, high;

	__asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
	return (uint64_t)high << 32 | low;
}

void msr_write(uint32_t msr, uint64_t value)
{
	__asm__ volatile("wrmsr" : : "c"(msr), "a"(value), "d"(value >> 32) : "memory");
}

uint64_t xcr0_read(void)
{
	uint32_t low, high;

	__asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
	return (uint64_t)high << 32 | low;
}

void xstate_save(void *area, uint64_t components)
{
	__asm__ volatile("xsave64 (%0)"
			 :
			 : "r"(area), "a"(components), "d"(components >> 32)
			 : "memory");
}

void xstate_restore(const void *area, uint64_t components)
{
	static const int32_t zero;

	/* Older AMD CPUs restore no last-instruction pointers, so first overwrite the last guest's.
	 */
	__asm__ volatile("fnclex; emms; fildl %0" : : "m"(zero));
	__asm__ volatile("xrstor64 (%0)"
			 :
			 : "r"(area), "a"(components), "d"(components >> 32)
			 : "memory");
}

void cache_flush_page(const void *page)
{
	for (uint64_t offset = 0; offset < PAGE_BYTES; offset += CACHE_LINE_BYTES)
		__asm__ volatile("clflush (%0)" : : "r"((const char *)page + offset) : "memory");
	__asm__ volatile("mfence" : : : "memory");
}

#define EACH_REGISTER(action)                                                                      \
	action(REGISTER_DR0, "dr0") action(REGISTER_DR1, "dr1") action(REGISTER_DR2, "dr2")        \
		action(REGISTER_DR3, "dr3") action(REGISTER_DR6, "dr6")                            \
			action(REGISTER_CR0, "cr0") action(REGISTER_CR2, "cr2")                    \
				action(REGISTER_CR3, "cr3") action(REGISTER_CR4, "cr4")

#define READ_CASE(which, name)                                                                     \
	case which:                                                                                \
		__asm__ volatile("mov %%" name ", %0" : "=r"(value));                              \
		break;

#define WRITE_CASE(which, name)                                                                    \
	case which:                                                                                \
		__asm__ volatile("mov %0, %%" name : : "r"(value) : "memory");                     \
		break;

uint64_t register_read(enum system_register which)
{
	uint64_t value = 0;

	switch (which) {
		EACH_REGISTER(READ_CASE)
	}
	return value;
}

void register_write(enum system_register which, uint64_t value)
{
	switch (which) {
		EACH_REGISTER(WRITE_CASE)
	}
}
