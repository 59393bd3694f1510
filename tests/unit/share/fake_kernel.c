#include "fake_kernel.h"

#include <fcntl.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"

atomic_uint fake_is_unsettled;
size_t fake_charged_requests, fake_charged_bytes;

static void charge(size_t bytes)
{
	fake_charged_requests++;
	fake_charged_bytes += bytes;
}

struct settings fake_settings(const char *tree)
{
	static bool can_watch;

	can_watch = can_watch || !watch_setup();
	return (struct settings){
		.root_fd = open(tree, O_PATH | O_CLOEXEC),
		.events_fd = fanotify_init(SETTINGS_FANOTIFY_FLAGS, O_RDONLY),
		.own_pid = getpid(),
		.fd_folder = "/proc/self/fd/",
		.cache_bytes = SIZE_MAX,
		.max_bytes = SIZE_MAX,
		.max_marks = SIZE_MAX,
		.max_notices = SIZE_MAX,
		.is_unsettled = &fake_is_unsettled,
		.charge = charge,
	};
}

static void finish(struct request *request, uint32_t written)
{
	struct fake_call *call = (struct fake_call *)request;

	call->finishes++;
	call->written = written;
}

/* The request is freed at once, since the server may keep nothing of it but its own copy. */
int fake_send(struct fake_call *call, struct fuse_in_header header, const void *body, size_t length,
	      size_t room)
{
	scoped_memory char *bytes = memory_zeroed(sizeof(header) + length);
	struct iovec whole = {bytes, sizeof(header) + length};
	struct error error;

	header.len = header.len ?: (uint32_t)whole.iov_len;
	memcpy(mempcpy(bytes, &header, sizeof(header)), body, length);
	call->finishes = 0;
	call->parts[0] = (struct iovec){&call->header, sizeof(call->header)};
	call->parts[1] = (struct iovec){&call->answer, room};
	call->request.data = (struct buffers){&whole, 1, whole.iov_len};
	call->request.room = (struct buffers){call->parts, 1 + !!room, sizeof(call->header) + room};
	call->request.finish = finish;
	return server_take(&call->request, &error);
}
