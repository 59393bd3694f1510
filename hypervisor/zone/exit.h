/* What becomes of a zone's exits, and of the accesses that its VMM serves. */
#ifndef HYPERVISOR_ZONE_EXIT_H
#define HYPERVISOR_ZONE_EXIT_H

#include "zone/zone.h"

/* Returns why dom0 must hear of it, with the details in report, or 0. */
enum alcove_exit_reason exit_handle(struct vcpu *vcpu, const struct vm_exit *exit,
				    struct alcove_exit *report);

/* Applies the VMM's answer to the last exit. A bad answer changes nothing. */
enum alcove_status exit_finish(struct vcpu *vcpu, const struct alcove_finish *finish);

#endif
