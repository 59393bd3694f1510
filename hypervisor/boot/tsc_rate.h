/*
 * The TSC's rate, as a hypervisor beneath this one gives it. dom0 cannot see that hypervisor's
 * clock, and timing the emulated PIT or HPET fails when each access is a nested exit. On silicon
 * Linux finds the rate by itself, from CPUID leaf 0x15 or from those timers.
 */
#ifndef HYPERVISOR_BOOT_TSC_RATE_H
#define HYPERVISOR_BOOT_TSC_RATE_H

#include "base/base.h"

/* In kHz, or 0 if nobody says. The outer hypervisor may write to the page meanwhile. */
uint32_t tsc_rate_ask(phys_t scratch_page);

/* Puts the rate ahead of dom0's own options, which thus override it. */
void tsc_rate_tell(uint32_t khz, char *options, size_t capacity);

#endif
