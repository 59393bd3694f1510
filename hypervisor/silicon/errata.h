/* Linux leaves some fixes to whatever hypervisor it runs under. */
#ifndef HYPERVISOR_SILICON_ERRATA_H
#define HYPERVISOR_SILICON_ERRATA_H

/* On each CPU, after its microcode. */
void errata_apply(void);

#endif
