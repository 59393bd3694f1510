/* A JVM's cacerts file, which is JKS, or PKCS #12 since Java 18. */
#ifndef ALCOVE_INIT_TRUST_JAVA_STORE_H
#define ALCOVE_INIT_TRUST_JAVA_STORE_H

#include "init/trust/der.h"

/*
 * Fills result, which starts empty, with the store and one more trusted certificate. Returns false
 * for another format, and for a JKS whose password is not the JVM's "changeit".
 */
bool java_store_add(struct span store, struct span certificate, struct byte_queue *result);

/* The same, without each entry that trusts the certificate. */
bool java_store_remove(struct span store, struct span certificate, struct byte_queue *result);

#endif
