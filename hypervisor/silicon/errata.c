#include "silicon/errata.h"

#include "machine/machine.h"
#include "silicon/model.h"

#define MSR_DE_CFG 0xc0011029
#define MSR_BP_CFG 0xc001102e
#define MSR_DE_CFG2 0xc00110e3
#define EXTENDED21_EAX_CAN_REDUCE_SPECULATION BIT(31)
#define BP_CFG_REDUCE_SPECULATION 4

static void set_bit(uint32_t msr, unsigned bit)
{
	uint64_t value;

	if (msr_try_read(msr, &value))
		msr_try_write(msr, value | BIT(bit));
}

static bool is_zen2(struct cpu_model cpu)
{
	return cpu.family == 0x17 && cpu.model >= 0x30 && (cpu.model & 0xf0) != 0x50;
}

static bool is_zen4(struct cpu_model cpu)
{
	return cpu.family == 0x19 && ((cpu.model & 0xf0) == 0x10 || cpu.model >= 0x60);
}

static bool can_reduce_speculation(void)
{
	return !cpu_model().is_virtual &&
	       (cpuid_if_present(0x80000021, 0).eax & EXTENDED21_EAX_CAN_REDUCE_SPECULATION);
}

bool errata_keep_returns_from_zones(void)
{
	uint64_t value;

	return can_reduce_speculation() && msr_try_read(MSR_BP_CFG, &value) &&
	       (value & BIT(BP_CFG_REDUCE_SPECULATION));
}

void errata_apply(void)
{
	struct cpu_model cpu = cpu_model();

	if (!cpu.is_amd || cpu.is_virtual)
		return;
	if (is_zen2(cpu)) {
		set_bit(MSR_DE_CFG, 9);	 /* Zenbleed: others' vector registers can be read */
		set_bit(MSR_DE_CFG2, 1); /* branches are predicted where there are none */
		set_bit(MSR_BP_CFG, 33);
	}
	if (is_zen4(cpu))
		set_bit(MSR_BP_CFG, 5); /* erratum 1485 */
	if (can_reduce_speculation())
		set_bit(MSR_BP_CFG, BP_CFG_REDUCE_SPECULATION);
}
