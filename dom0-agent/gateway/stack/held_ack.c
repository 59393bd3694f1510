#include "gateway/stack/held_ack.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>

#include "lib/clock.h"

struct plain_segment {
	struct ether_header link;
	struct iphdr network;
	struct tcphdr transport;
} __attribute__((packed));

/* Both addresses and both ports lie together. */
#define ENDS_OFFSET offsetof(struct plain_segment, network.saddr)
#define ENDS_BYTES (offsetof(struct plain_segment, transport.th_seq) - ENDS_OFFSET)

bool held_ack_offer(struct held_ack *held, const uint8_t *frame, size_t length, bool may_wait)
{
	struct plain_segment segment;

	if (length < sizeof(segment))
		return false;
	memcpy(&segment, frame, sizeof(segment));
	if (segment.link.ether_type != htons(ETHERTYPE_IP) ||
	    segment.network.protocol != IPPROTO_TCP)
		return false;
	/* So every second segment is acknowledged at once, as RFC 1122 asks. */
	if (held->length) {
		if (!memcmp(held->frame + ENDS_OFFSET, frame + ENDS_OFFSET, ENDS_BYTES))
			held->length = 0;
		return false;
	}
	if (!may_wait || length > sizeof(held->frame) || segment.transport.th_flags != TH_ACK ||
	    ntohs(segment.network.tot_len) != sizeof(segment.network) + sizeof(segment.transport))
		return false;
	memcpy(held->frame, frame, length);
	held->length = length;
	held->due_ms = clock_monotonic_ms() + HELD_ACK_DELAY_MS;
	return true;
}
