/* Answers a zone's questions (<alcove/init.h>) from a keyring, knowing nothing of zones. */
#ifndef ALCOVE_AGENT_FEATURES_IDENTITY_ISSUE_H
#define ALCOVE_AGENT_FEATURES_IDENTITY_ISSUE_H

#include "agent/features/identity/keys.h"

/* What the agent itself knows of the caller. */
struct bearer {
	const char *spiffe_id;
	const char *zone_id;
	const char *kernel_digest, *image_digest, *policy_digest;
	const char *const *audiences; /* for its token file */
	size_t audience_count;
};

struct issuance {
	struct spec answer;
	cJSON *records; /* for the audit log: one for each document */
};

/*
 * The question has passed vmm_receive_question(). Fails with EINVAL if it is at fault. The issuance
 * starts zeroed, and stays so after a failure.
 */
int issue_answer(const struct keyring *ring, const struct bearer *bearer,
		 const struct alcove_question *question, int64_t now, struct issuance *issuance,
		 struct error *error);

void issuance_release(struct issuance *issuance);

#endif
