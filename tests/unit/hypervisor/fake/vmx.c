/* The fake machine's VT-x. */
#include "fake/fake.h"
#include "vmx/hardware.h"

#define REVISION 0x12

/* Lives in the VMCS's own page, as on hardware. */
struct fake_vmcs {
	uint32_t revision;
	bool is_initialised, is_launched;
	const struct fake_cpu *active_on;
	unsigned count;
	struct {
		uint32_t field;
		uint64_t value;
	} fields[200];
};

static unsigned active_count;

unsigned fake_vmx_active_count(void)
{
	return active_count;
}

void fake_vmx_power_on(void)
{
	const uint64_t anything = (uint64_t)UINT32_MAX << 32;

	active_count = 0;
	fake_cpuid(1, 0)->ecx |= BIT(5);
	fake_msr_everywhere(MSR_FEATURE_CONTROL, 0);
	fake_msr_everywhere(MSR_VMX_BASIC, BASIC_TRUE_CONTROLS | REVISION);
	fake_msr_everywhere(MSR_VMX_MISC, 5);
	fake_msr_everywhere(MSR_VMX_CR4_FIXED1, 0xffffff);
	fake_msr_everywhere(MSR_VMX_EPT_VPID, UINT64_MAX);
	fake_msr_everywhere(MSR_VMX_PRIMARY, anything);
	fake_msr_everywhere(MSR_VMX_SECONDARY, anything);
	/* With the bits that real CPUs insist on. */
	fake_msr_everywhere(MSR_VMX_TRUE_PIN, anything | 0x16);
	fake_msr_everywhere(MSR_VMX_TRUE_PRIMARY, anything | 0x04006172);
	fake_msr_everywhere(MSR_VMX_TRUE_EXIT, anything | 0x36dfb);
	fake_msr_everywhere(MSR_VMX_TRUE_ENTRY, anything | 0x11fb);
}

bool vmx_on(phys_t region)
{
	const uint64_t enabled = FEATURE_CONTROL_LOCKED | FEATURE_CONTROL_VMX;

	return *(uint32_t *)(fake.memory + region) == REVISION &&
	       (*fake_msr(MSR_FEATURE_CONTROL) & enabled) == enabled &&
	       (FAKE_CPU->registers[REGISTER_CR4] & CR4_VMXE);
}

bool vmx_clear(phys_t address)
{
	struct fake_vmcs *vmcs = (void *)(fake.memory + address);

	assert_true(!vmcs->active_on || vmcs->active_on == FAKE_CPU);
	active_count -= vmcs->active_on != NULL;
	vmcs->active_on = NULL;
	vmcs->is_initialised = true;
	vmcs->is_launched = false;
	if (FAKE_CPU->current_vmcs == vmcs)
		FAKE_CPU->current_vmcs = NULL;
	return true;
}

bool vmx_make_current(phys_t address)
{
	struct fake_vmcs *vmcs = (void *)(fake.memory + address);

	assert_true(vmcs->is_initialised);
	assert_true(!vmcs->active_on || vmcs->active_on == FAKE_CPU);
	active_count += vmcs->active_on == NULL;
	vmcs->active_on = FAKE_CPU;
	FAKE_CPU->current_vmcs = vmcs;
	return vmcs->revision == REVISION;
}

static uint64_t *find_field(uint32_t field, bool creates)
{
	struct fake_vmcs *vmcs = FAKE_CPU->current_vmcs;
	unsigned i = 0;

	assert_non_null(vmcs);
	while (i < vmcs->count && vmcs->fields[i].field != field)
		i++;
	if (i == vmcs->count) {
		if (!creates)
			fail_msg("VMCS field %#x is read, but was never written", field);
		vmcs->fields[vmcs->count++].field = field;
	}
	return &vmcs->fields[i].value;
}

uint64_t vmcs_read(uint32_t field)
{
	return *find_field(field, false);
}

void vmcs_write(uint32_t field, uint64_t value)
{
	*find_field(field, true) = value;
}

void vmx_invalidate_all_ept(void)
{
	FAKE_CPU->tlb_count = 0;
	FAKE_CPU->flushes++;
}

void vmx_invalidate_all_vpids(void)
{
	assert_true(*fake_msr(MSR_VMX_EPT_VPID) & BIT(32));
}

static bool traps_msr(uint32_t msr)
{
	uint32_t base = msr & ~0x1fffU, index = msr & 0x1fff;

	if (base != 0 && base != 0xc0000000)
		return true;
	return fake.memory[vmcs_read(VMCS_MSR_BITMAP) + (base ? 0x400 : 0) + index / 8] >>
		       index % 8 &
	       1;
}

static void check_controls(uint32_t field, uint32_t msr)
{
	uint64_t capability = *fake_msr(msr), value = vmcs_read(field);

	assert_int_equal(value & (uint32_t)capability, (uint32_t)capability);
	assert_int_equal(value & ~(capability >> 32), 0);
}

/* Those of the SDM's checks that the back end could get wrong at run time. */
static void check_entry(void)
{
	uint32_t event = vmcs_read(VMCS_ENTRY_EVENT);
	bool is_long_mode = vmcs_read(VMCS_ENTRY_CONTROLS) & ON_ENTRY_LONG_MODE;

	check_controls(VMCS_PIN_CONTROLS, MSR_VMX_TRUE_PIN);
	check_controls(VMCS_PRIMARY_CONTROLS, MSR_VMX_TRUE_PRIMARY);
	check_controls(VMCS_SECONDARY_CONTROLS, MSR_VMX_SECONDARY);
	check_controls(VMCS_EXIT_CONTROLS, MSR_VMX_TRUE_EXIT);
	check_controls(VMCS_ENTRY_CONTROLS, MSR_VMX_TRUE_ENTRY);
	assert_int_equal(is_long_mode, (vmcs_read(VMCS_GUEST_EFER) & EFER_LMA) != 0);
	assert_false(event == EVENT_NMI && (vmcs_read(VMCS_GUEST_BLOCKING) & BLOCKED_BY_NMI));
	if (vmcs_read(VMCS_SECONDARY_CONTROLS) & SECONDARY_VPID)
		assert_in_range(vmcs_read(VMCS_VPID), 1, UINT16_MAX);
}

static void write_exit(struct fake_exit exit)
{
	static const uint32_t reasons[] = {
		[OP_NONE] = VMX_EXIT_INTERRUPT,
		[OP_LOAD... OP_LOAD_LINEAR] = VMX_EXIT_EPT_VIOLATION,
		[OP_HYPERCALL] = VMX_EXIT_VMCALL,
		[OP_CPUID] = VMX_EXIT_CPUID,
		[OP_RDMSR] = VMX_EXIT_RDMSR,
		[OP_WRMSR] = VMX_EXIT_WRMSR,
		[OP_XSETBV] = VMX_EXIT_XSETBV,
		[OP_HALT] = VMX_EXIT_HLT,
		[OP_INIT] = VMX_EXIT_INIT,
		[OP_REFUSE_ENTRY] = VMX_EXIT_ENTRY_FAILED | 33,
		[OP_BUS_LOCK] = VMX_EXIT_BUS_LOCK,
		[OP_STALL] = VMX_EXIT_NOTIFY,
	};
	uint32_t vector = exit.op.code == OP_MACHINE_CHECK ? VECTOR_MC : VECTOR_AC;
	uint32_t exception = EVENT_VALID | EVENT_TYPE_EXCEPTION | vector;

	vmcs_write(VMCS_EXIT_REASON, reasons[exit.op.code]);
	vmcs_write(VMCS_EXIT_EVENT, exit.op.code == OP_NMI ? EVENT_NMI : exception);
	vmcs_write(VMCS_EXIT_QUALIFICATION, VMX_EPT_HAS_LINEAR_ADDRESS | VMX_EPT_IS_FINAL_ACCESS |
						    (exit.op.code == OP_STORE ? VMX_EPT_WRITE : 0));
	if (exit.op.code == OP_STALL)
		vmcs_write(VMCS_EXIT_QUALIFICATION, exit.op.address);
	vmcs_write(VMCS_EXIT_INSTRUCTION_LENGTH, fake_length(exit.op.code));
	vmcs_write(VMCS_GUEST_PHYSICAL_ADDRESS, exit.op.address);
	vmcs_write(VMCS_INTERRUPTED_EVENT, exit.interrupted_event);
	vmcs_write(VMCS_INTERRUPTED_ERROR_CODE, 0);
	vmcs_write(VMCS_GUEST_ATTRIBUTES + 2 * ALCOVE_SS, 0x93 | fake.privilege << 5);
	vmcs_write(VMCS_GUEST_RFLAGS, vmcs_read(VMCS_GUEST_RFLAGS) | RFLAGS_IF);
}

enum vmx_run_result vmx_run(uint64_t gpr[ALCOVE_GPR_COUNT], bool is_launched,
			    const bool *nmi_arrived)
{
	struct fake_vmcs *vmcs = FAKE_CPU->current_vmcs;
	bool has_vpid = vmcs_read(VMCS_SECONDARY_CONTROLS) & SECONDARY_VPID;

	if (fake.nmi_strikes_hypervisor) {
		fake.nmi_strikes_hypervisor = false;
		this_cpu()->nmi_arrived = true;
	}
	if (*nmi_arrived)
		return VMX_RUN_NMI;
	assert_int_equal(is_launched, vmcs->is_launched);
	check_entry();
	if (vmcs_read(VMCS_ENTRY_EVENT) == EVENT_NMI)
		vmcs_write(VMCS_GUEST_BLOCKING, BLOCKED_BY_NMI);

	struct fake_exit exit = fake_play((struct fake_entry){
		gpr, has_vpid ? vmcs_read(VMCS_VPID) : 0, vmcs_read(VMCS_EPT_POINTER) & PTE_ADDRESS,
		true, vmcs_read(VMCS_ENTRY_EVENT), traps_msr});

	vmcs->is_launched |= exit.op.code != OP_REFUSE_ENTRY;
	write_exit(exit);
	return VMX_RUN_EXITED;
}
