/* Which MSRs guests have. A zone gets #GP for any that is not listed; dom0 only for a few. */
#ifndef HYPERVISOR_VCPU_MSR_H
#define HYPERVISOR_VCPU_MSR_H

#include "vcpu/vcpu.h"

#define ZONE_EFER_BITS (EFER_SCE | EFER_LME | EFER_LMA | EFER_NXE)

/* For the back ends' bitmaps. Both lists end with 0. */
extern const uint32_t msr_zone_direct[];  /* all others exit */
extern const uint32_t msr_dom0_trapped[]; /* no others exit, if the bitmap covers them */

/* False for #GP. */
bool msr_guest_read(struct vcpu *vcpu, uint32_t msr, uint64_t *value);
enum outcome msr_guest_write(struct vcpu *vcpu, uint32_t msr, uint64_t value);

#endif
