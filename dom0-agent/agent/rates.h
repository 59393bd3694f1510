/* How fast a zone may use what dom0 shares out: the settings' "rates", and a config's over them. */
#ifndef ALCOVE_AGENT_RATES_H
#define ALCOVE_AGENT_RATES_H

#include "base/schema.h"
#include "protocol/vmm.h"

extern const struct field rates_fields[];
extern const struct vmm_rates rates_default;

/* rates may be NULL, and must otherwise have passed rates_fields. */
struct vmm_rates rates_read(const cJSON *rates, struct vmm_rates fallback);

cJSON *rates_describe(const struct vmm_rates *rates);

#endif
