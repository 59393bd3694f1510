#include "vmm/state/state.h"

#include <alcove/vcpu_record.h>
#include <errno.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "vmm/session/client.h"
#include "vmm/state/memory.h"

#define MAX_SECTION_BYTES (16 << 20)

/* These are stored, as are struct ioapic_state and struct vsock_flow. */
struct machine_record {
	uint64_t memory_bytes;
	uint32_t vcpus, plugged_slots;
};

struct device_record {
	uint64_t driver_features;
	uint32_t device_features_select, driver_features_select, queue_select, status;
	struct queue_record {
		uint64_t descriptors, available, used;
		uint32_t size;
		uint16_t next_available, next_used;
		uint64_t is_ready;
	} queues[VIRTIO_MAX_QUEUES];
};

struct session_record {
	uint32_t last_process, owes_clock, abilities;
};

struct process_record {
	uint32_t has_died;
};

struct connection_record {
	struct vsock_flow flow;
	uint32_t phase, owes_credit, is_finishing, has_finished;
};

_Static_assert(sizeof(struct device_record) == 144 && sizeof(struct connection_record) == 44 &&
		       offsetof(struct ioapic_state, entries) == 16,
	       "a stored format");

union record {
	struct machine_record machine;
	struct device_record device;
	struct session_record session;
	struct process_record process;
	struct connection_record connection;
	struct ioapic_state ioapic;
	struct fetch_state moves;
	struct alcove_vcpu_record vcpu;
};

static struct fs *tree_of(const struct session *session, uint64_t tree)
{
	return tree < VMM_TREES ? (struct fs *)session->machine->slots[SLOT_HOST_FS + tree] : NULL;
}

static struct machine_record describe_machine(const struct session *session)
{
	return (struct machine_record){session->machine->memory.bytes, session->vcpus->count,
				       machine_plugged_slots(session->machine)};
}

#define PUT(file, kind, number, ...)                                                               \
	state_file_put(file, kind, number, &(__VA_ARGS__), sizeof(__VA_ARGS__))

static void put_queue(struct state_file *file, enum state_kind kind, uint64_t number,
		      const struct byte_queue *queue)
{
	if (queue->length)
		state_file_put(file, kind, number, byte_queue_front(queue), queue->length);
}

static void put_device(struct state_file *file, uint64_t slot, const struct virtio_state *state)
{
	struct device_record record = {state->driver_features, state->device_features_select,
				       state->driver_features_select, state->queue_select,
				       .status = state->status};

	for (size_t i = 0; i < VIRTIO_MAX_QUEUES; i++) {
		const struct virtqueue *queue = &state->queues[i];

		record.queues[i] = (struct queue_record){
			queue->descriptors,    queue->available, queue->used,	 queue->size,
			queue->next_available, queue->next_used, queue->is_ready};
	}
	PUT(file, STATE_DEVICE, slot, record);
}

static void put_connection(struct state_file *file, const struct vsock_connection *connection,
			   bool loses_its_input)
{
	PUT(file, STATE_CONNECTION, connection->port,
	    (struct connection_record){connection->flow, connection->phase, connection->owes_credit,
				       connection->is_finishing || loses_its_input,
				       connection->has_finished});
	put_queue(file, STATE_OUTGOING, connection->port, &connection->outgoing);
}

static void put_process(struct state_file *file, const struct process *process)
{
	PUT(file, STATE_PROCESS, process->number, (struct process_record){process->has_died});
	for (size_t i = 0; i < PROCESS_STREAMS; i++) {
		put_connection(file, &process->streams[i],
			       i == STREAM_STDIN && clients_own_input(process));
		put_queue(file, STATE_HELD, process->streams[i].port, &process->held[i]);
	}
}

static void put_session(struct state_file *file, const struct session *session)
{
	const struct process *process;

	PUT(file, STATE_SESSION, 0,
	    (struct session_record){session->last_process, session->clock.asked_ns != 0,
				    session->abilities});
	put_connection(file, &session->channel, false);
	put_queue(file, STATE_REPORTS, 0, &session->reports);
	put_queue(file, STATE_QUESTION, 0, &session->question);
	put_queue(file, STATE_RESETS, 0, &session->machine->vsock.resets);
	LIST_FOREACH(process, &session->processes, link)
		put_process(file, process);
}

struct server_writer {
	struct state_file *file;
	uint64_t tree;
};

static int put_piece(void *to, const void *piece, size_t length, struct error *error)
{
	const struct server_writer *writer = to;

	(void)error;
	return state_file_put(writer->file, STATE_SERVER, writer->tree, piece, length);
}

int state_save(struct session *session, int fd, bool with_memory, struct error *error)
{
	struct machine *machine = session->machine;
	struct state_file file = {fd, error, .shortage = with_memory ? &machine->shortage : NULL};
	struct machine_record shape = describe_machine(session);

	state_file_put(&file, STATE_FORMAT, STATE_VERSION, "", 0);
	PUT(&file, STATE_MACHINE, 0, shape);
	if (tree_of(session, 0))
		put_queue(&file, STATE_OWNER, 0, &tree_of(session, 0)->owner_bytes);
	/* The servers write to the zone's memory, and their last answers can end a barrier's round.
	 */
	for (uint64_t tree = 0; tree_of(session, tree) && !file.has_failed; tree++) {
		put_device(&file, SLOT_HOST_FS + tree, &tree_of(session, tree)->device.state);
		file.has_failed |= fs_save(tree_of(session, tree), put_piece,
					   &(struct server_writer){&file, tree}, error);
	}
	for (uint64_t slot = 0; slot < SLOT_HOST_FS; slot++)
		if (machine->slots[slot])
			put_device(&file, slot, &machine->slots[slot]->state);
	PUT(&file, STATE_IOAPIC, 0, machine->ioapic.state);
	if (session->is_template)
		PUT(&file, STATE_MOVES, 0, machine->fetch.state);
	put_session(&file, session);
	if (with_memory && !file.has_failed)
		memory_save(session->vcpus, &file);
	return state_file_put(&file, STATE_END, 0, "", 0);
}

void state_release_servers(struct session *session)
{
	for (uint64_t tree = 0; tree_of(session, tree); tree++)
		fs_go_on(tree_of(session, tree));
}

struct loading {
	struct session *session;
	enum vmm_origin origin;
	struct state_file file;
	struct state_section section;
	const char *bytes;
	union record record; /* the same bytes, at the size that this release knows */
	uint32_t vcpus;	     /* loaded so far */
};

static int refuse(struct loading *loading)
{
	return state_file_refuse(&loading->file, "a section makes no sense");
}

static int take_machine(struct loading *loading)
{
	struct machine *machine = loading->session->machine;

	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (machine->vacant_slots & ~loading->record.machine.plugged_slots & 1U << slot)
			machine->slots[slot] = NULL;

	struct machine_record own = describe_machine(loading->session);

	if (memcmp(&own, &loading->record.machine, sizeof(own)) != 0)
		return error_set(loading->file.error, EBADMSG,
				 "its state is that of a zone with another size or other disks");
	return 0;
}

static int take_vcpu(struct loading *loading)
{
	if (loading->origin != VMM_RESTORE || loading->section.number != loading->vcpus)
		return refuse(loading);
	return memory_load_vcpu(loading->session->machine, loading->vcpus++, &loading->record.vcpu,
				loading->file.error);
}

static int take_ioapic(struct loading *loading)
{
	loading->session->machine->ioapic.state = loading->record.ioapic;
	return 0;
}

static int take_device(struct loading *loading)
{
	const struct device_record *record = &loading->record.device;
	uint64_t slot = loading->section.number;
	struct virtio_device *device =
		slot < SLOT_COUNT ? loading->session->machine->slots[slot] : NULL;

	if (!device)
		return refuse(loading);
	device->state = (struct virtio_state){
		record->driver_features, record->device_features_select,
		record->driver_features_select, record->queue_select, .status = record->status};
	for (size_t i = 0; i < VIRTIO_MAX_QUEUES; i++) {
		const struct queue_record *saved = &record->queues[i];
		struct virtqueue *queue = &device->state.queues[i];

		*queue = (struct virtqueue){saved->descriptors,	   saved->available,
					    saved->used,	   saved->size,
					    saved->next_available, .next_used = saved->next_used};
		if (saved->is_ready && virtio_enable_queue(device, i, loading->file.error))
			return refuse(loading);
	}
	return 0;
}

/* A cache, whose entries nothing checks again. No workload has been in a template. */
static int take_moves(struct loading *loading)
{
	if (loading->origin != VMM_COPY && loading->origin != VMM_COPY_TO_WARM_UP)
		return refuse(loading);
	loading->session->machine->fetch.state = loading->record.moves;
	return 0;
}

static int take_owner(struct loading *loading)
{
	struct fs *trees = tree_of(loading->session, 0);

	if (!trees ||
	    fs_take_owner(trees, loading->bytes, loading->section.bytes, loading->file.error))
		return refuse(loading);
	return 0;
}

static int take_server(struct loading *loading)
{
	struct fs *fs = tree_of(loading->session, loading->section.number);

	return fs ? fs_restore(fs, loading->bytes, loading->section.bytes, loading->file.error)
		  : refuse(loading);
}

static int take_session(struct loading *loading)
{
	struct session *session = loading->session;

	/* In a copy of a template, the main process is on its way already. */
	session->last_process = loading->record.session.last_process ?: session->last_process;
	session->abilities = loading->record.session.abilities;
	/* That reading will be stale, and is only taken. */
	if (loading->record.session.owes_clock) {
		session->clock.asked_ns = clock_read_ns(CLOCK_MONOTONIC);
		session->clock.has_stepped = true;
	}
	return 0;
}

static int take_process(struct loading *loading)
{
	struct session *session = loading->session;
	uint64_t number = loading->section.number;

	if (!number || number > session->last_process || process_find(session, (uint32_t)number) ||
	    session->process_count == ALCOVE_MAX_PROCESSES)
		return refuse(loading);
	process_add(session, (uint32_t)number)->has_died = loading->record.process.has_died;
	return 0;
}

/* One that is closed is no longer found. */
static struct vsock_connection *connection_of(const struct loading *loading)
{
	struct vsock_connection *connection;

	LIST_FOREACH(connection, &loading->session->machine->vsock.connections, link)
		if (connection->port == loading->section.number)
			break;
	return connection;
}

static int take_connection(struct loading *loading)
{
	const struct connection_record *record = &loading->record.connection;
	struct vsock_connection *connection = connection_of(loading);

	if (!connection || record->phase > VSOCK_OPEN)
		return refuse(loading);
	if (record->phase == VSOCK_CLOSED)
		vsock_close(&loading->session->machine->vsock, connection);
	connection->phase = record->phase;
	connection->flow = record->flow;
	connection->owes_credit = record->owes_credit;
	connection->is_finishing = record->is_finishing;
	connection->has_finished = record->has_finished;
	return 0;
}

static struct byte_queue *queue_of(const struct loading *loading)
{
	struct session *session = loading->session;
	uint64_t port = loading->section.number, per_process = ALCOVE_INIT_STREAM_PORT(1, 0);
	struct vsock_connection *connection = connection_of(loading);
	struct process *process = process_find(session, (uint32_t)(port / per_process));
	size_t bytes = loading->section.bytes;

	switch (loading->section.kind) {
	case STATE_OUTGOING:
		return connection ? &connection->outgoing : NULL;
	case STATE_HELD:
		return process && port % per_process && port % per_process < PROCESS_STREAMS
			       ? &process->held[port % per_process]
			       : NULL;
	case STATE_RESETS:
		return bytes % sizeof(struct virtio_vsock_hdr) ? NULL
							       : &session->machine->vsock.resets;
	case STATE_REPORTS:
		return &session->reports;
	default:
		return bytes == sizeof(struct alcove_question) ? &session->question : NULL;
	}
}

static int take_queue(struct loading *loading)
{
	struct byte_queue *queue = queue_of(loading);

	if (!queue || queue->length)
		return refuse(loading);
	byte_queue_append(queue, loading->bytes, loading->section.bytes);
	return 0;
}

static int take_end(struct loading *loading)
{
	struct session *session = loading->session;

	if (session->channel.phase != VSOCK_OPEN ||
	    (!session->is_template && !process_find(session, ALCOVE_MAIN_PROCESS)) ||
	    (loading->origin == VMM_RESTORE && loading->vcpus != session->vcpus->count))
		return state_file_refuse(&loading->file, "a part is missing");
	return 0;
}

static int (*const takers[])(struct loading *) = {
	[STATE_END] = take_end,
	[STATE_MACHINE] = take_machine,
	[STATE_VCPU] = take_vcpu,
	[STATE_IOAPIC] = take_ioapic,
	[STATE_DEVICE] = take_device,
	[STATE_MOVES] = take_moves,
	[STATE_OWNER] = take_owner,
	[STATE_SERVER] = take_server,
	[STATE_SESSION] = take_session,
	[STATE_PROCESS] = take_process,
	[STATE_CONNECTION] = take_connection,
	[STATE_OUTGOING... STATE_QUESTION] = take_queue,
};

static int take_section(struct loading *loading)
{
	const struct state_section *section = &loading->section;

	if (section->kind == STATE_PAGES && loading->origin == VMM_RESTORE)
		return memory_load_pages(loading->session->machine, &loading->file, section);
	if (section->kind >= ARRAY_LENGTH(takers) || !takers[section->kind] ||
	    section->bytes > MAX_SECTION_BYTES)
		return refuse(loading);

	scoped_memory char *bytes = memory_resize(NULL, section->bytes + 1);

	if (state_file_get(&loading->file, section, bytes))
		return -1;
	loading->bytes = bytes;
	message_take(&loading->record, sizeof(loading->record), 0, bytes, section->bytes);
	return takers[section->kind](loading);
}

int state_load(struct session *session, int fd, enum vmm_origin origin, struct error *error)
{
	struct loading loading = {session, origin, .file = {fd, error}};

	while (loading.section.kind != STATE_END)
		if (state_file_next(&loading.file, &loading.section) || take_section(&loading))
			return -1;
	return 0;
}

int state_resume(struct session *session, struct error *error)
{
	struct machine *machine = session->machine;

	for (uint64_t tree = 0; tree_of(session, tree); tree++)
		fs_resume(tree_of(session, tree));
	virtio_deliver(&machine->vsock.device, 0);
	virtio_deliver(&machine->net.device, 0);
	/* Or init would reset a new connection along with the old ones. */
	net_set_deaf(&machine->net, true);
	return vsock_flush(&machine->vsock, error);
}

int state_spend(int fd, struct error *error)
{
	if (ftruncate(fd, 0) || fdatasync(fd))
		return error_from_errno(error, "cannot mark its state as used");
	return 0;
}
