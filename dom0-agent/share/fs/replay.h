/*
 * Answers the refresher, which repeats the host's changes in the zone (<alcove/refresh.h>). Nothing
 * here changes a file. No name that it is given can be cached, so whatever it is told, the next to
 * ask gets the truth. Where the zone knows no file to play a part, a ghost does.
 *
 * If the zone has already seen what came after a change, repeating that would take a living file
 * away from it. Then the request is refused, and the event is lost.
 */
#ifndef ALCOVE_SHARE_FS_REPLAY_H
#define ALCOVE_SHARE_FS_REPLAY_H

#include "share/fs/request.h"

request_handler replay_look_up, replay_get_attributes, replay_get_extended, replay_make,
	replay_remove, replay_open, replay_agree;

#endif
