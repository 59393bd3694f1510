/*
 * The SPIFFE Workload API. It is served inside the zone, so that nothing in dom0 parses gRPC. Its
 * messages are few and flat, so they are built field by field over nanopb, with no generated code.
 */
#ifndef ALCOVE_INIT_IDENTITY_WORKLOAD_API_H
#define ALCOVE_INIT_IDENTITY_WORKLOAD_API_H

#include "init/identity/identity.h"
#include "init/storage/run_folder.h"

#define WORKLOAD_API_SOCKET IDENTITY_FOLDER "/api.sock"
#define WORKLOAD_API_ADDRESS "unix://" RUN_FOLDER_IN_CONTAINER "/" WORKLOAD_API_SOCKET

/* Listens. It needs no identity yet, and so can be called in a template. */
int workload_api_prepare(struct error *error);

/* For a zone that turns out to have no identity. */
void workload_api_withdraw(void);

#endif
