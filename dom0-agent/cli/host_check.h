/* Judges a host. Each returns an array of {"check", "result": "ok|warning|failure", "message"}. */
#ifndef ALCOVE_CLI_HOST_CHECK_H
#define ALCOVE_CLI_HOST_CHECK_H

#include "base/json.h"
#include "cli/host_facts.h"

/* Whether it could boot the hypervisor. */
cJSON *host_check_plain(const struct host_facts *facts);

/* Why no agent can answer, if the running hypervisor is of another ABI; or else NULL. */
cJSON *host_check_abi(const struct host_facts *facts);

/* How well the hypervisor protects it, from the answer to host.info. */
cJSON *host_check_running(const struct host_facts *facts, const cJSON *info);

#endif
