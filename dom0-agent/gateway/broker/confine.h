/* The broker's jail. It keeps dom0's network, and sees one file. */
#ifndef ALCOVE_GATEWAY_BROKER_CONFINE_H
#define ALCOVE_GATEWAY_BROKER_CONFINE_H

#include <sys/types.h>

#include "base/error.h"

int confine_broker(uid_t uid, struct error *error);

#endif
