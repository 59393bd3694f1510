#include "silicon/errata.h"

#include "machine/machine.h"
#include "silicon/model.h"

#define MSR_DE_CFG 0xc0011029
#define MSR_BP_CFG 0xc001102e
#define MSR_DE_CFG2 0xc00110e3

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
}
