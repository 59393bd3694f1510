/* The real local APIC, in whichever mode the firmware or dom0 has put it. */
#include "machine/machine.h"

#define XAPIC_REQUESTS 0x200
#define XAPIC_COMMAND_LOW 0x300
#define XAPIC_COMMAND_HIGH 0x310
#define XAPIC_STRIDE 0x10
#define MSR_X2APIC_REQUESTS 0x820
#define MSR_X2APIC_COMMAND 0x830
#define REQUEST_WORDS 8
#define COMMAND_IS_PENDING 0x1000

/* The firmware's MTRRs make the registers uncached. */
static volatile uint32_t *xapic_register(void *window, unsigned offset)
{
	return (volatile uint32_t *)((char *)window + offset);
}

static void await_delivery(void *window)
{
	while (*xapic_register(window, XAPIC_COMMAND_LOW) & COMMAND_IS_PENDING)
		__builtin_ia32_pause();
}

void host_apic_send(uint32_t apic_id, uint32_t command)
{
	uint64_t base = msr_read(MSR_APIC_BASE);

	/* A write to the x2APIC does not wait for earlier stores. */
	__asm__ volatile("mfence; lfence" : : : "memory");
	if (base & APIC_BASE_X2APIC) {
		msr_write(MSR_X2APIC_COMMAND, (uint64_t)apic_id << 32 | command);
		return;
	}
	void *window = window_open(base & PTE_ADDRESS, PAGE_BYTES);

	await_delivery(window);
	*xapic_register(window, XAPIC_COMMAND_HIGH) = apic_id << 24;
	*xapic_register(window, XAPIC_COMMAND_LOW) = command;
	await_delivery(window);
	window_close(window);
}

bool host_apic_has_request(void)
{
	uint64_t base = msr_read(MSR_APIC_BASE), requests = 0;
	void *window = base & APIC_BASE_X2APIC ? NULL : window_open(base & PTE_ADDRESS, PAGE_BYTES);

	/* The first word is for exceptions. */
	for (unsigned i = 1; i < REQUEST_WORDS; i++)
		requests |= window ? *xapic_register(window, XAPIC_REQUESTS + i * XAPIC_STRIDE)
				   : msr_read(MSR_X2APIC_REQUESTS + i);
	if (window)
		window_close(window);
	return requests;
}
