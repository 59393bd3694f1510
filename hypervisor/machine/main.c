/* The order of the boot. */
#include "base/lock.h"
#include "base/log.h"
#include "boot/acpi.h"
#include "boot/linux.h"
#include "boot/options.h"
#include "boot/tsc_rate.h"
#include "dom0/dom0.h"
#include "dom0/memory.h"
#include "machine/image.h"
#include "machine/machine.h"
#include "memory/pool.h"
#include "silicon/errata.h"
#include "silicon/microcode.h"
#include "silicon/model.h"
#include "silicon/speculation.h"

/* Each look at the mailbox maps and unmaps it. */
#define PAUSES_PER_POLL 2000

/* Fixed before any other CPU starts. */
static struct boot_info boot_info;
static struct layout layout;
static const struct page_table *dom0_table;

static void set_up_cpu(void)
{
	uint32_t features = cpuid_if_present(7, 0).ebx;

	if (!(cpuid_read(0x80000001, 0).edx & BIT(20)))
		panic("this CPU lacks no-execute pages; enable NX or XD in the firmware");
	if (!(cpuid_read(1, 0).ecx & BIT(26)))
		panic("this CPU lacks XSAVE");
	msr_write(MSR_EFER, msr_read(MSR_EFER) | EFER_NXE);
	msr_write(MSR_PAT, PAT_RESET);
	/* PSE and PGE only match Linux: QEMU flushes its TLB when a switch changes either. */
	register_write(REGISTER_CR4, CR4_PSE | CR4_PAE | CR4_MCE | CR4_PGE | CR4_OSFXSR |
					     CR4_OSXSAVE | (features & BIT(7) ? CR4_SMEP : 0) |
					     (features & BIT(20) ? CR4_SMAP : 0));
}

static void mend_cpu(void)
{
	microcode_load();
	errata_apply();
}

static _Noreturn void run_dom0(phys_t entry)
{
	struct alcove_vcpu_start start = linux_start_state(&layout, entry);

	/* Drops the mappings of the boot, which paging_seal has removed. */
	register_write(REGISTER_CR3, register_read(REGISTER_CR3));
	dom0_start_cpu(dom0_table, &start);
	for (;;)
		dom0_step();
}

void other_cpu_main(void)
{
	struct cpu *cpu = this_cpu();
	uint64_t entry;

	traps_load();
	set_up_cpu();
	mend_cpu();
	/* After this, not even a parked CPU can be started again by an INIT. */
	virt_enable_cpu();
	smp_report_started();
	if (cpu->is_parked)
		cpu_park();
	while (!acpi_take_wakeup(layout.handoff, cpu->apic_id, &entry)) {
		for (unsigned i = 0; i < PAUSES_PER_POLL; i++)
			__builtin_ia32_pause();
	}
	/* It was meant for a CPU that dom0 had not started. */
	shared_store(&cpu->nmi_arrived, false);
	run_dom0(entry);
}

static void divide_memory(uint64_t dom0_bytes)
{
	struct layout_wishes wishes = {
		.image = {image_address(image_start), image_address(image_end)},
		.kernel_bytes = linux_measure(boot_info.kernel),
		.dom0_bytes = dom0_bytes,
	};

	layout_plan(&boot_info, wishes, &layout);
	heap_init(layout.heap);
	pool_init(&layout.dom0_map.of[KIND_RAM], layout.pool_bytes);
	log_line(
		"memory: %lu MiB for dom0, which may lend %lu MiB to zones; %lu MiB for the hypervisor",
		ranges_bytes(&layout.dom0_map.of[KIND_RAM]) / MIB, layout.pool_bytes / MIB,
		range_bytes(layout.heap) / MIB);
	log_line("the image is at %lx, and the heap at %lx", wishes.image.start, layout.heap.start);
}

static void describe_machine_to_dom0(struct options options)
{
	bool has_iommu = acpi_has_iommu(&boot_info) && !options.ignore_iommu;

	cpu_add(smp_own_apic_id(), options.use_siblings);
	acpi_add_cpus(&boot_info, options.use_siblings);
	/* Linux would never start them, and they would poll the mailbox for ever. */
	if (!has_iommu && !(outer_kvm_features().eax & KVM_WIDE_MSI_DESTINATION))
		cpu_park_wide_ids();
	acpi_write_for_dom0(&boot_info, layout.handoff, options.ignore_iommu);
	options_preset_dom0(has_iommu, boot_info.kernel_options, sizeof(boot_info.kernel_options));
}

void boot_cpu_main(uint32_t magic, phys_t multiboot, phys_t load_address)
{
	canary_init();
	console_init();
	traps_init();
	traps_load();
	if (magic != MULTIBOOT_BOOT_MAGIC)
		panic("start the hypervisor with a Multiboot2 loader");
	set_up_cpu();
	paging_init(load_address);
	screen_start(multiboot_find_screen(multiboot));
	multiboot_read(multiboot, &boot_info);
	log_line("hypervisor ABI %u, started by %s", ALCOVE_ABI_VERSION,
		 boot_info.is_uefi ? "UEFI" : "BIOS");

	struct options options = options_parse(boot_info.options);

	log_halt_on_panic(options.halts_on_panic);
	if (options.use_siblings && options_shun_siblings(boot_info.kernel_options)) {
		log_line("dom0 has SMT off, so sibling threads stay parked in spite of smt=on");
		options.use_siblings = false;
	}
	divide_memory(options.dom0_bytes);
	microcode_find(boot_info.initrd);
	mend_cpu();
	speculation_choose();
	virt_choose();
	virt_enable_cpu();
	context_probe();
	describe_machine_to_dom0(options);
	dom0_table = dom0_memory_init(&layout.dom0_map.of[KIND_RAM], &layout.hidden);
	tsc_rate_tell(tsc_rate_ask(layout.handoff + HANDOFF_COMMAND_LINE), boot_info.kernel_options,
		      sizeof(boot_info.kernel_options));

	phys_t entry = linux_load(&boot_info, &layout);

	smp_start_cpus(layout.trampoline);
	paging_seal();
	log_line("%s is on; CPUs: %u for dom0, %u parked", virt->name, cpu_count_for_dom0(),
		 cpu_count - cpu_count_for_dom0());
	log_leave_console();
	run_dom0(entry);
}
