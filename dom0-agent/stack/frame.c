#include "stack/frame.h"

#include <net/ethernet.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>

#define MAX_DATAGRAM_BYTES (ALCOVE_NET_MTU - sizeof(struct iphdr) - sizeof(struct udphdr))

/* clang-format off */
#define GATEWAY_MAC {0x52, 0x55, 0xc0, 0, 0, 1}
/* clang-format on */

/* False if one runs past the end. */
static bool read_options(struct segment *segment, const uint8_t *option, size_t left)
{
	while (left && *option != TCPOPT_EOL) {
		size_t length = *option == TCPOPT_NOP ? 1 : 0;

		if (!length && (left < 2 || (length = option[1]) < 2 || length > left))
			return false;
		if (*option == TCPOPT_MAXSEG && length == TCPOLEN_MAXSEG)
			segment->max_bytes = (uint16_t)(option[2] << 8 | option[3]);
		if (*option == TCPOPT_WINDOW && length == TCPOLEN_WINDOW) {
			segment->has_scale = true;
			segment->scale = option[2];
		}
		option += length;
		left -= length;
	}
	return true;
}

static struct frame with_payload(struct frame frame, enum frame_kind kind, size_t header_length,
				 size_t length)
{
	frame.kind = kind;
	frame.payload_offset += header_length;
	frame.payload_length = length - header_length;
	return frame;
}

static struct frame classify_tcp(struct frame frame, const uint8_t *segment, size_t length)
{
	struct tcphdr tcp;

	if (length < sizeof(tcp))
		return frame;
	memcpy(&tcp, segment, sizeof(tcp));

	size_t header_length = tcp.doff * sizeof(uint32_t);

	frame.tuple.zone_port = ntohs(tcp.source);
	frame.tuple.remote_port = ntohs(tcp.dest);
	frame.segment = (struct segment){ntohl(tcp.seq), ntohl(tcp.ack_seq), ntohs(tcp.window),
					 .flags = tcp.th_flags};
	if (header_length < sizeof(tcp) || header_length > length || !tcp.dest ||
	    (tcp.syn && (tcp.fin || !read_options(&frame.segment, segment + sizeof(tcp),
						  header_length - sizeof(tcp)))))
		return frame;
	return with_payload(frame, FRAME_SEGMENT, header_length, length);
}

static struct frame classify_udp(struct frame frame, const uint8_t *datagram, size_t length)
{
	struct udphdr udp;

	if (length < sizeof(udp))
		return frame;
	memcpy(&udp, datagram, sizeof(udp));
	if (ntohs(udp.len) != length || !udp.dest)
		return frame;
	frame.tuple.zone_port = ntohs(udp.source);
	frame.tuple.remote_port = ntohs(udp.dest);
	return with_payload(frame, FRAME_DATAGRAM, sizeof(udp), length);
}

static struct frame classify_icmp(struct frame frame, const uint8_t *message, size_t length)
{
	struct icmphdr icmp;

	if (length < sizeof(icmp))
		return frame;
	memcpy(&icmp, message, sizeof(icmp));
	if (icmp.type != ICMP_ECHO)
		return (struct frame){.kind = FRAME_IGNORED};
	frame.tuple.zone_port = ntohs(icmp.un.echo.id);
	frame.tuple.remote_port = ntohs(icmp.un.echo.sequence);
	return with_payload(frame, FRAME_ECHO, sizeof(icmp), length);
}

static enum frame_kind classify_arp(const uint8_t *message, size_t length)
{
	struct ether_arp arp;

	if (length < sizeof(arp))
		return FRAME_MALFORMED;
	memcpy(&arp, message, sizeof(arp));
	return ntohs(arp.arp_op) == ARPOP_REQUEST &&
			       !memcmp(arp.arp_tpa, &(uint32_t){htonl(ALCOVE_NET_GATEWAY)},
				       sizeof(arp.arp_tpa))
		       ? FRAME_ARP
		       : FRAME_IGNORED;
}

struct frame frame_classify(const uint8_t *bytes, size_t length)
{
	struct frame frame = {.kind = FRAME_MALFORMED};
	struct ether_header ethernet;
	struct iphdr ip;

	if (length < sizeof(ethernet) + sizeof(ip) || length > ALCOVE_NET_MAX_FRAME_BYTES)
		return frame;
	memcpy(&ethernet, bytes, sizeof(ethernet));
	if (ntohs(ethernet.ether_type) == ETHERTYPE_ARP)
		return (struct frame){
			.kind = classify_arp(bytes + sizeof(ethernet), length - sizeof(ethernet))};
	if (ntohs(ethernet.ether_type) != ETHERTYPE_IP)
		return (struct frame){.kind = FRAME_IGNORED};
	memcpy(&ip, bytes + sizeof(ethernet), sizeof(ip));

	size_t header_length = ip.ihl * sizeof(uint32_t), total_length = ntohs(ip.tot_len);

	if (ip.version != IPVERSION || header_length < sizeof(ip) || total_length < header_length ||
	    total_length > length - sizeof(ethernet) ||
	    (ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK)) || ntohl(ip.saddr) != ALCOVE_NET_ZONE)
		return frame;
	frame.tuple.remote_address = ntohl(ip.daddr);
	frame.payload_offset = sizeof(ethernet) + header_length;

	const uint8_t *body = bytes + frame.payload_offset;

	if (ip.protocol == IPPROTO_TCP)
		return classify_tcp(frame, body, total_length - header_length);
	if (ip.protocol == IPPROTO_UDP)
		return classify_udp(frame, body, total_length - header_length);
	if (ip.protocol == IPPROTO_ICMP)
		return classify_icmp(frame, body, total_length - header_length);
	return (struct frame){.kind = FRAME_IGNORED};
}

/* RFC 1071. */
static uint16_t checksum(const void *data, size_t length)
{
	size_t whole = length - length % sizeof(uint32_t);
	uint32_t word = 0;
	uint64_t sum;

	memcpy(&word, (const char *)data + whole, length - whole);
	sum = word;
	for (size_t i = 0; i < whole; i += sizeof(word)) {
		memcpy(&word, (const char *)data + i, sizeof(word));
		sum += word;
	}
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)~sum;
}

void frame_finish_checksum(uint8_t *frame, size_t length, size_t start, size_t offset)
{
	if (start + offset + sizeof(uint16_t) > length)
		return;

	/* To UDP, 0 would mean that there is none. */
	uint16_t sum = checksum(frame + start, length - start) ?: UINT16_MAX;

	memcpy(frame + start + offset, &sum, sizeof(sum));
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
	struct ether_header ethernet = {ALCOVE_NET_ZONE_MAC, GATEWAY_MAC, htons(ETHERTYPE_IP)};
	struct iphdr ip = ip_header(from, ALCOVE_NET_ZONE, protocol, body_length);

	return mempcpy(mempcpy(frame, &ethernet, sizeof(ethernet)), &ip, sizeof(ip));
}

size_t frame_write_arp(uint8_t *frame)
{
	struct ether_header ethernet = {ALCOVE_NET_ZONE_MAC, GATEWAY_MAC, htons(ETHERTYPE_ARP)};
	struct ether_arp arp = {{htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN,
				 sizeof(uint32_t), htons(ARPOP_REPLY)},
				GATEWAY_MAC,
				.arp_tha = ALCOVE_NET_ZONE_MAC};

	memcpy(arp.arp_spa, &(uint32_t){htonl(ALCOVE_NET_GATEWAY)}, sizeof(arp.arp_spa));
	memcpy(arp.arp_tpa, &(uint32_t){htonl(ALCOVE_NET_ZONE)}, sizeof(arp.arp_tpa));
	memcpy(mempcpy(frame, &ethernet, sizeof(ethernet)), &arp, sizeof(arp));
	return sizeof(ethernet) + sizeof(arp);
}

size_t frame_write_segment(uint8_t frame[FRAME_MAX_HEADER_BYTES], struct tuple tuple,
			   const struct segment *segment, size_t payload_length)
{
	const uint8_t options[] = {
		TCPOPT_MAXSEG, TCPOLEN_MAXSEG, segment->max_bytes >> 8, (uint8_t)segment->max_bytes,
		TCPOPT_NOP,    TCPOPT_WINDOW,  TCPOLEN_WINDOW,		segment->scale};
	size_t size_only = segment->flags & TH_SYN ? TCPOLEN_MAXSEG : 0;
	size_t options_length = segment->has_scale ? sizeof(options) : size_only;
	size_t length = sizeof(struct tcphdr) + options_length + payload_length;
	const uint32_t pseudo_header[] = {htonl(tuple.remote_address), htonl(ALCOVE_NET_ZONE),
					  htonl(IPPROTO_TCP << 16 | (uint32_t)length)};
	struct tcphdr tcp = {
		.th_sport = htons(tuple.remote_port),
		.th_dport = htons(tuple.zone_port),
		.th_seq = htonl(segment->sequence),
		.th_ack = htonl(segment->acknowledged),
		.th_off = (sizeof(tcp) + options_length) / sizeof(uint32_t),
		.th_flags = segment->flags,
		.th_win = htons(segment->window),
		.th_sum = (uint16_t)~checksum(pseudo_header, sizeof(pseudo_header)),
	};
	uint8_t *body = write_headers(frame, tuple.remote_address, IPPROTO_TCP, length);

	memcpy(mempcpy(body, &tcp, sizeof(tcp)), options, options_length);
	return FRAME_TCP_PAYLOAD + options_length;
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
