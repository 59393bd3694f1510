/*
 * The SYNs and datagrams that wait: for the operator's answer, and then for the look-up of a name
 * that has only a stand-in. Each goes back to whoever judged it, to be judged afresh, so nothing is
 * dialled or denied here.
 */
#ifndef ALCOVE_GATEWAY_ASKING_WAITING_H
#define ALCOVE_GATEWAY_ASKING_WAITING_H

#include "gateway/broker/policy.h"
#include "protocol/wire.h"

#define WAITING_MAX_MESSAGES 1024
#define WAITING_MAX_BYTES (1 << 20)
#define WAITING_MAX_DATAGRAMS 8 /* of one conversation; later ones are dropped */

typedef void waiting_judge(const struct wire_message *message);

/* After a verdict. True if the message has been taken over, and the caller is to do nothing more.
 */
bool waiting_keep(const struct wire_message *message, const struct destination *destination,
		  enum verdict verdict, waiting_judge *judge);

/* Gives back those that the rules now allow or refuse. */
void waiting_review(void);

/* Gives back all, so that each leaves its denial. */
void waiting_outlive_zone(void);

bool waiting_has_any(void);

/* As upstream_tick(). */
int waiting_tick(void);

#endif
