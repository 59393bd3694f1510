#include "gateway/stack/frame.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/param.h>

#define MAX_DATAGRAM_BYTES (ALCOVE_NET_MTU - sizeof(struct iphdr) - sizeof(struct udphdr))

static struct frame classify_tcp(struct frame frame, const uint8_t *segment, size_t length,
				 size_t frame_length)
{
	struct tcphdr tcp;

	if (length < sizeof(tcp))
		return frame;
	memcpy(&tcp, segment, sizeof(tcp));
	frame.tuple.zone_port = ntohs(tcp.source);
	frame.tuple.remote_port = ntohs(tcp.dest);
	frame.tuple.sequence = ntohl(tcp.seq);
	frame.is_fin = tcp.fin;
	if (!tcp.syn || tcp.ack)
		frame.kind = FRAME_FOR_SLIRP;
	else if (frame_length <= WIRE_MAX_SYN_BYTES && tcp.dest)
		frame.kind = FRAME_SYN;
	return frame;
}

static struct frame classify_udp(struct frame frame, const uint8_t *datagram, size_t length)
{
	struct udphdr udp;

	if (length < sizeof(udp))
		return frame;
	memcpy(&udp, datagram, sizeof(udp));
	if (ntohs(udp.len) != length || !udp.dest)
		return frame;
	frame.kind = FRAME_DATAGRAM;
	frame.tuple.zone_port = ntohs(udp.source);
	frame.tuple.remote_port = ntohs(udp.dest);
	frame.payload = datagram + sizeof(udp);
	frame.payload_length = length - sizeof(udp);
	return frame;
}

static struct frame classify_icmp(struct frame frame, const uint8_t *message, size_t length)
{
	struct icmphdr icmp;

	if (length < sizeof(icmp))
		return frame;
	memcpy(&icmp, message, sizeof(icmp));
	if (icmp.type != ICMP_ECHO)
		return (struct frame){.kind = FRAME_IGNORED};
	frame.kind = FRAME_ECHO;
	frame.tuple.zone_port = ntohs(icmp.un.echo.id);
	frame.tuple.remote_port = ntohs(icmp.un.echo.sequence);
	frame.payload = message + sizeof(icmp);
	frame.payload_length = length - sizeof(icmp);
	return frame;
}

struct frame frame_classify(const uint8_t *bytes, size_t length)
{
	struct frame frame = {.kind = FRAME_MALFORMED};
	struct ether_header ethernet;
	struct iphdr ip;

	if (length < sizeof(ethernet) + sizeof(ip) || length > ALCOVE_NET_MAX_FRAME_BYTES)
		return frame;
	memcpy(&ethernet, bytes, sizeof(ethernet));
	if (ntohs(ethernet.ether_type) != ETHERTYPE_IP)
		return (struct frame){.kind = ntohs(ethernet.ether_type) == ETHERTYPE_ARP
						      ? FRAME_FOR_SLIRP
						      : FRAME_IGNORED};
	memcpy(&ip, bytes + sizeof(ethernet), sizeof(ip));

	size_t header_length = ip.ihl * sizeof(uint32_t), total_length = ntohs(ip.tot_len);

	if (ip.version != IPVERSION || header_length < sizeof(ip) || total_length < header_length ||
	    total_length > length - sizeof(ethernet) ||
	    (ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK)) || ntohl(ip.saddr) != ALCOVE_NET_ZONE)
		return frame;
	frame.tuple.remote_address = ntohl(ip.daddr);

	const uint8_t *body = bytes + sizeof(ethernet) + header_length;

	if (ip.protocol == IPPROTO_TCP)
		return classify_tcp(frame, body, total_length - header_length, length);
	if (ip.protocol == IPPROTO_UDP)
		return classify_udp(frame, body, total_length - header_length);
	if (ip.protocol == IPPROTO_ICMP)
		return classify_icmp(frame, body, total_length - header_length);
	return (struct frame){.kind = FRAME_IGNORED};
}

/* RFC 1071. */
static uint16_t checksum(const void *data, size_t length)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < length; i += sizeof(uint16_t)) {
		uint16_t word = 0;

		memcpy(&word, (const char *)data + i, MIN(sizeof(word), length - i));
		sum += word;
	}
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)~sum;
}

static struct iphdr ip_header(uint32_t from, uint32_t to, uint8_t protocol, size_t body_length)
{
	struct iphdr ip = {
		.version = IPVERSION,
		.ihl = sizeof(ip) / sizeof(uint32_t),
		.tot_len = htons((uint16_t)(sizeof(ip) + body_length)),
		.ttl = IPDEFTTL,
		.protocol = protocol,
		.saddr = htonl(from),
		.daddr = htonl(to),
	};

	ip.check = checksum(&ip, sizeof(ip));
	return ip;
}

/* Returns where the body goes. */
static uint8_t *write_headers(uint8_t *frame, uint32_t from, uint8_t protocol, size_t body_length)
{
	struct ether_header ethernet = {
		ALCOVE_NET_ZONE_MAC, {0x52, 0x55, 0xc0, 0, 0, 1}, htons(ETHERTYPE_IP)};
	struct iphdr ip = ip_header(from, ALCOVE_NET_ZONE, protocol, body_length);

	return mempcpy(mempcpy(frame, &ethernet, sizeof(ethernet)), &ip, sizeof(ip));
}

/* The link cannot damage anything, so UDP's optional checksum is left out. */
size_t frame_write_datagram(uint8_t *frame, struct tuple tuple, const void *payload, size_t length)
{
	struct udphdr udp = {.source = htons(tuple.remote_port),
			     .dest = htons(tuple.zone_port),
			     .len = htons((uint16_t)(sizeof(udp) + length))};

	if (length > MAX_DATAGRAM_BYTES)
		return 0;

	uint8_t *body =
		write_headers(frame, tuple.remote_address, IPPROTO_UDP, sizeof(udp) + length);

	return (size_t)((uint8_t *)mempcpy(mempcpy(body, &udp, sizeof(udp)), payload, length) -
			frame);
}

static struct icmphdr echo_header(uint8_t type, struct tuple tuple)
{
	return (struct icmphdr){.type = type,
				.un.echo = {htons(tuple.zone_port), htons(tuple.remote_port)}};
}

static size_t write_icmp(uint8_t *frame, uint32_t from, struct icmphdr icmp, const void *payload,
			 size_t length)
{
	uint8_t *body = write_headers(frame, from, IPPROTO_ICMP, sizeof(icmp) + length);
	uint8_t *end = mempcpy(mempcpy(body, &icmp, sizeof(icmp)), payload, length);

	icmp.checksum = checksum(body, (size_t)(end - body));
	memcpy(body, &icmp, sizeof(icmp));
	return (size_t)(end - frame);
}

size_t frame_write_echo(uint8_t *frame, struct tuple tuple, const void *payload, size_t length)
{
	if (length > MAX_DATAGRAM_BYTES)
		return 0;
	return write_icmp(frame, tuple.remote_address, echo_header(ICMP_ECHOREPLY, tuple), payload,
			  length);
}

/* A refusal quotes the start of what it refuses. */
struct quotation {
	struct iphdr ip;
	union {
		struct udphdr udp;
		struct icmphdr icmp;
	};
};

static size_t write_refusal(uint8_t *frame, struct tuple tuple, uint8_t code, uint8_t protocol,
			    struct quotation quotation)
{
	quotation.ip = ip_header(ALCOVE_NET_ZONE, tuple.remote_address, protocol,
				 sizeof(quotation) - sizeof(quotation.ip));
	return write_icmp(frame, ALCOVE_NET_GATEWAY,
			  (struct icmphdr){.type = ICMP_DEST_UNREACH, .code = code}, &quotation,
			  sizeof(quotation));
}

size_t frame_write_unreachable(uint8_t *frame, struct tuple tuple)
{
	struct udphdr udp = {.source = htons(tuple.zone_port), .dest = htons(tuple.remote_port)};

	return write_refusal(frame, tuple, ICMP_PORT_UNREACH, IPPROTO_UDP,
			     (struct quotation){.udp = udp});
}

size_t frame_write_prohibited(uint8_t *frame, struct tuple tuple)
{
	return write_refusal(frame, tuple, ICMP_PKT_FILTERED, IPPROTO_ICMP,
			     (struct quotation){.icmp = echo_header(ICMP_ECHO, tuple)});
}
