#include "vcpu/virt.h"

#include "base/cpu.h"
#include "base/log.h"
#include "machine/machine.h"

const struct virt_ops *virt;
struct virt_limits virt_limits;

void virt_choose(void)
{
	bool has_svm = cpuid_if_present(0x80000001, 0).ecx & BIT(2);
	bool has_vmx = cpuid_read(1, 0).ecx & BIT(5);

	if (!has_svm && !has_vmx)
		panic("this CPU offers neither AMD-V nor VT-x; enable virtualisation in the firmware, or nesting in the outer hypervisor");
	virt = has_svm ? &svm_ops : &vmx_ops;

	const char *missing = virt->probe();

	if (missing)
		panic("this CPU has %s but lacks %s", virt->name, missing);
}

void virt_enable_cpu(void)
{
	const char *problem = virt->cpu_enable();

	if (problem)
		panic("CPU %u: %s %s", this_cpu()->index, virt->name, problem);
}
