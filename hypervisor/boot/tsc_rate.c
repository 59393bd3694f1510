#include "boot/tsc_rate.h"

#include "base/log.h"
#include "boot/options.h"
#include "machine/machine.h"
#include "memory/physical.h"
#include "silicon/model.h"
#include "zone/pvclock.h"

#define TIMING_LEAF 0x10
#define KVM_HAS_CLOCK BIT(3)
#define MIN_KHZ 10000
#define MAX_KHZ 100000000

/* KVM fills the record in before it resumes this CPU. */
static uint64_t khz_from_kvm_clock(phys_t page)
{
	struct pvclock_time time = {0};

	physical_write(page, &time, sizeof(time));
	if (!msr_try_write(MSR_PVCLOCK_TIME, page | PVCLOCK_ENABLED))
		return 0;
	msr_write(MSR_PVCLOCK_TIME, 0);
	physical_read(&time, page, sizeof(time));
	if (!time.multiplier || time.shift < -8 || time.shift > 8)
		return 0;

	uint64_t scaled = 1000000ULL << 32;

	return (time.shift < 0 ? scaled << -time.shift : scaled >> time.shift) / time.multiplier;
}

static uint64_t khz_from_timing_leaf(void)
{
	uint32_t first = outer_first_leaf(KVM_SIGNATURE) ?: outer_first_leaf("VMwareVMware");

	if (!first || cpuid_read(first, 0).eax < first + TIMING_LEAF)
		return 0;
	return cpuid_read(first + TIMING_LEAF, 0).eax;
}

uint32_t tsc_rate_ask(phys_t scratch_page)
{
	uint64_t khz = khz_from_timing_leaf();

	if (!khz && (outer_kvm_features().eax & KVM_HAS_CLOCK))
		khz = khz_from_kvm_clock(scratch_page);
	return khz >= MIN_KHZ && khz <= MAX_KHZ ? khz : 0;
}

void tsc_rate_tell(uint32_t khz, char *options, size_t capacity)
{
	/* Linux's watchdog would hold the TSC against the same slow timers, and blame the TSC. */
	char ours[] = "tsc=nowatchdog tsc_early_khz=0x00000000";

	if (!khz)
		return;
	log_line("the TSC runs at %u kHz, by the word of the hypervisor beneath", khz);
	for (char *digit = &ours[sizeof(ours) - 2]; khz; khz /= 16)
		*digit-- = "0123456789abcdef"[khz % 16];
	options_put_ahead(ours, options, capacity);
}
