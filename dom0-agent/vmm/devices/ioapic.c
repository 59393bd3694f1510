/* Follows Intel's 82093AA data sheet. */
#include "vmm/devices/ioapic.h"

#include <stdbool.h>

#define OFFSET_SELECT 0x00
#define OFFSET_WINDOW 0x10

#define REGISTER_ID 0x00
#define REGISTER_VERSION 0x01
#define REGISTER_ARBITRATION 0x02
#define REGISTER_FIRST_ENTRY 0x10

#define VERSION 0x11
#define ID_BITS 0x0f000000
#define ENTRY_VECTOR 0xff
#define ENTRY_MODE 0xe00 /* 0 for fixed or lowest-priority delivery to a physical APIC ID */
#define ENTRY_MASKED 0x10000
#define ENTRY_WRITABLE 0xff0000000001afffULL
#define ENTRY_DESTINATION_SHIFT 56

void ioapic_init(struct ioapic *ioapic)
{
	*ioapic = (struct ioapic){.lock = PTHREAD_MUTEX_INITIALIZER};
	for (int pin = 0; pin < IOAPIC_PINS; pin++) {
		ioapic->state.entries[pin] = ENTRY_MASKED;
		ioapic->eventfds[pin] = -1;
	}
}

/* Real hardware drops an edge on a masked pin. Devices here raise only one, so it is kept. */
static void deliver_pending(struct ioapic *ioapic, unsigned int pin)
{
	uint64_t entry = ioapic->state.entries[pin];

	if (!(ioapic->state.pending & 1U << pin) || (entry & ENTRY_MASKED))
		return;
	ioapic->state.pending &= ~(1U << pin);
	if (!(entry & ENTRY_MODE))
		ioapic->deliver(ioapic->context, entry >> ENTRY_DESTINATION_SHIFT,
				entry & ENTRY_VECTOR);
}

/* A signal may have been dropped meanwhile, and an interrupt too many does no harm. */
static void reroute(struct ioapic *ioapic, unsigned int pin)
{
	uint64_t entry = ioapic->state.entries[pin];
	bool is_open = !(entry & (ENTRY_MASKED | ENTRY_MODE));

	if (ioapic->eventfds[pin] < 0)
		return;
	ioapic->route(ioapic->context, ioapic->eventfds[pin], entry >> ENTRY_DESTINATION_SHIFT,
		      is_open ? entry & ENTRY_VECTOR : 0);
	ioapic->state.pending |= 1U << pin;
}

static bool find_entry(const struct ioapic_state *state, unsigned int *pin, unsigned int *shift)
{
	*pin = (state->selected - REGISTER_FIRST_ENTRY) / 2;
	*shift = state->selected % 2 * 32;
	return *pin < IOAPIC_PINS;
}

static uint32_t read_selected(const struct ioapic_state *state)
{
	unsigned int pin;
	unsigned int shift;

	if (state->selected == REGISTER_ID || state->selected == REGISTER_ARBITRATION)
		return state->id;
	if (state->selected == REGISTER_VERSION)
		return (IOAPIC_PINS - 1) << 16 | VERSION;
	return find_entry(state, &pin, &shift) ? (uint32_t)(state->entries[pin] >> shift) : 0;
}

static void write_selected(struct ioapic *ioapic, uint32_t value)
{
	struct ioapic_state *state = &ioapic->state;
	unsigned int pin;
	unsigned int shift;

	if (state->selected == REGISTER_ID) {
		state->id = value & ID_BITS;
	} else if (find_entry(state, &pin, &shift)) {
		state->entries[pin] &= ~((uint64_t)UINT32_MAX << shift);
		state->entries[pin] |= (uint64_t)value << shift & ENTRY_WRITABLE;
		reroute(ioapic, pin);
		deliver_pending(ioapic, pin);
	}
}

uint32_t ioapic_read(struct ioapic *ioapic, uint32_t offset)
{
	uint32_t value = 0;

	pthread_mutex_lock(&ioapic->lock);
	if (offset == OFFSET_SELECT)
		value = ioapic->state.selected;
	else if (offset == OFFSET_WINDOW)
		value = read_selected(&ioapic->state);
	pthread_mutex_unlock(&ioapic->lock);
	return value;
}

void ioapic_write(struct ioapic *ioapic, uint32_t offset, uint32_t value)
{
	pthread_mutex_lock(&ioapic->lock);
	if (offset == OFFSET_SELECT)
		ioapic->state.selected = value & UINT8_MAX;
	else if (offset == OFFSET_WINDOW)
		write_selected(ioapic, value);
	pthread_mutex_unlock(&ioapic->lock);
}

void ioapic_raise(struct ioapic *ioapic, unsigned int pin)
{
	pthread_mutex_lock(&ioapic->lock);
	ioapic->state.pending |= 1U << pin;
	deliver_pending(ioapic, pin);
	pthread_mutex_unlock(&ioapic->lock);
}

void ioapic_connect(struct ioapic *ioapic, unsigned int pin, int eventfd)
{
	pthread_mutex_lock(&ioapic->lock);
	ioapic->eventfds[pin] = eventfd;
	reroute(ioapic, pin);
	deliver_pending(ioapic, pin);
	pthread_mutex_unlock(&ioapic->lock);
}
