#include "init/channel.h"

#include <err.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>

/* After <sys/socket.h>, which it needs. */
#include <linux/vm_sockets.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

/* The default of two seconds would expire during a pause, or on a crowded host. */
#define CONNECT_TIMEOUT_SECONDS (365L * 24 * 3600)

static int control = -1;

int channel_connect(uint32_t port, struct error *error)
{
	struct sockaddr_vm address = {
		.svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_HOST, .svm_port = port};
	struct timeval timeout = {.tv_sec = CONNECT_TIMEOUT_SECONDS};
	scoped_fd int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 ||
	    setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &timeout, sizeof(timeout)) <
		    0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return error_from_errno(error, "cannot connect to the VMM");
	return take_fd(&fd);
}

int channel_open(struct error *error)
{
	control = channel_connect(ALCOVE_INIT_CONTROL_PORT, error);
	return control;
}

static void receive_exactly(void *buffer, size_t length)
{
	if (file_read_exactly(control, buffer, length) <= 0)
		errx(EXIT_FAILURE, "the VMM's orders broke off");
}

void *channel_receive(struct alcove_init_header *header)
{
	receive_exactly(header, sizeof(*header));
	if (header->length > ALCOVE_MAX_SPEC_BYTES)
		errx(EXIT_FAILURE, "an order is too long");
	void *payload = memory_resize(NULL, header->length);

	receive_exactly(payload, header->length);
	return payload;
}

void channel_report(enum alcove_report report, uint32_t process, const void *payload, size_t length)
{
	struct alcove_init_header header = {report, process, (uint32_t)length};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)payload, length}};

	if (writev(control, parts, 2) != (ssize_t)(sizeof(header) + length))
		err(EXIT_FAILURE, "cannot report to the VMM");
}

void channel_report_each(enum alcove_report report, const void *payloads, size_t length,
			 size_t count)
{
	struct alcove_init_header header = {report, 0, (uint32_t)length};
	struct iovec parts[2 * CHANNEL_MAX_EACH];

	for (size_t i = 0; i < count; i++) {
		parts[2 * i] = (struct iovec){&header, sizeof(header)};
		parts[2 * i + 1] = (struct iovec){(char *)payloads + i * length, length};
	}
	if (writev(control, parts, 2 * (int)count) != (ssize_t)((sizeof(header) + length) * count))
		err(EXIT_FAILURE, "cannot report to the VMM");
}
