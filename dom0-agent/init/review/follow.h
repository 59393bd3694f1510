/*
 * Keeps the overlays up with the host, from within their refresher. After each batch of changes
 * they forget all that is not in use. A process of its own then watches each changed name until the
 * view is right, since an entry that was in use at that moment stays as it was.
 */
#ifndef ALCOVE_INIT_REVIEW_FOLLOW_H
#define ALCOVE_INIT_REVIEW_FOLLOW_H

#include "init/storage/refresher.h"

extern const struct refresher_follower follow_host;

#endif
