/*
 * File trees in transit, for "alcove cp". Paths mean what they mean to "docker cp": a source that
 * ends in "/." is the folder's contents, and a destination that is a folder receives the source
 * under its own name. Folders, files, links and FIFOs travel with their modes, times, extended
 * attributes and hard links, and belong to whoever receives them. Sockets, device nodes and the
 * kernel's own file systems stay behind. All that is not kept gets a note.
 */
#ifndef ALCOVE_PROTOCOL_TREE_TREE_H
#define ALCOVE_PROTOCOL_TREE_TREE_H

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "protocol/tree/notes.h"

/* With no leading dot, which a shared folder may hide. */
#define TREE_DRAFT_PREFIX "alcove-cp."

/*
 * The client's half of an exec with ALCOVE_SPEC_COPY_OUT or ALCOVE_SPEC_COPY_IN (and
 * ALCOVE_SPEC_STDIN, VMM_STDIN and VMM_STDIN_ONCE). Each returns when the exec has ended, and fails
 * with either side's error.
 */
int tree_copy_out(int stream_fd, const char *source, const char *destination,
		  struct tree_notes *notes, struct error *error);
int tree_copy_in(int stream_fd, const char *source, struct tree_notes *notes, struct error *error);

int tree_send(FILE *output, const char *source, uint32_t version, struct tree_notes *notes,
	      struct error *error);

/*
 * Never follows a link that is in the tree or beneath the destination. If the sender is not
 * trusted, untrusted_source is the path that it was asked for: the tree gets that name, and loses
 * its set-id bits and the attributes that would give it power. Nor can it make the destination
 * itself a link. A file takes its name only once it is whole.
 */
int tree_receive(FILE *input, const char *destination, const char *untrusted_source,
		 struct tree_notes *notes, struct error *error);

#endif
