/* An I/O APIC for edge-triggered interrupts to one CPU each. Safe in any thread. */
#ifndef ALCOVE_VMM_IOAPIC_H
#define ALCOVE_VMM_IOAPIC_H

#include <pthread.h>
#include <stdint.h>

#include "vmm/layout.h"

/* Linux spends exits on every pin as it boots, so there are no spare ones. */
#define IOAPIC_PINS SLOT_COUNT

struct ioapic_state {
	uint32_t selected;
	uint32_t id;
	uint32_t pending; /* pins that were raised while masked */
	uint64_t entries[IOAPIC_PINS];
};

struct ioapic {
	pthread_mutex_t lock; /* guards state; no other lock is taken under it */
	struct ioapic_state state;
	void (*deliver)(void *context, uint32_t apic_id, uint32_t vector);
	/* A vector of 0 means that the pin is masked. */
	void (*route)(void *context, int eventfd, uint32_t apic_id, uint32_t vector);
	void *context;
	int eventfds[IOAPIC_PINS]; /* or -1 */
};

/* The caller then sets deliver, route and context. */
void ioapic_init(struct ioapic *ioapic);
uint32_t ioapic_read(struct ioapic *ioapic, uint32_t offset);
void ioapic_write(struct ioapic *ioapic, uint32_t offset, uint32_t value);
void ioapic_raise(struct ioapic *ioapic, unsigned int pin);

/* Has another process raise the pin, through an eventfd that is routed as the pin is. */
void ioapic_connect(struct ioapic *ioapic, unsigned int pin, int eventfd);

#endif
