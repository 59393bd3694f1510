/* A zone's limits, and its ledger. */
#ifndef ALCOVE_GATEWAY_BROKER_BUDGET_H
#define ALCOVE_GATEWAY_BROKER_BUDGET_H

#include "gateway/broker/policy.h"

/* Records a denial, under the destination's name if it has one. */
void budget_deny(const struct destination *destination, enum denial_reason reason);
void budget_deny_verdict(const struct destination *destination, enum verdict verdict);
/* The last two are for broker_report_denied(). */
void budget_deny_request(const struct destination *destination, enum denial_reason reason,
			 const char *request, const char *secret);

/* The secret's place in the ledger, or NULL if there is no room for it. */
struct grant_uses *budget_uses_of(const struct grant *grant);

/* Takes over a connection from gateway_await(), and sends it a byte once the count is reached. */
void budget_set_alarm(int connection, const struct gateway_request *request);
void budget_check_alarms(void);

/* How many bytes may move now, at most wanted. With 0, budget_wait_ms() says for how long. */
size_t budget_allowance(size_t wanted);
int budget_wait_ms(void);

void budget_count_in(size_t bytes);
/* False, and counts nothing, if that would pass the limit on bytes out. */
bool budget_count_out(size_t bytes);
bool budget_is_spent(void);

#endif
