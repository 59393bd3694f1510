/* The input is an Ethernet frame from a zone. */
#include "stack/frame.h"

#include <arpa/inet.h>

#include "fuzz.h"

/* Offsets, so that nothing here shares the parser's structures. */
enum {
	ETHERTYPE = 12,
	IP = 14,
	IP_LENGTH = IP + 2,
	IP_FRAGMENT = IP + 6,
	IP_CARRIED = IP + 9,
	IP_SOURCE = IP + 12,
	IP_DESTINATION = IP + 16,
	IP_BODY = IP + 20,
	TCP_OFFSET = 12,
	TCP_FLAGS = 13,
	TCP_HEADER_BYTES = 20,
	UDP_HEADER_BYTES = 8,
	ICMP_ID = 4,
	ICMP_HEADER_BYTES = 8,
};

#define ETHERTYPE_ARP 0x0806
#define ECHO_REQUEST 8

static uint8_t reply[ALCOVE_NET_MAX_FRAME_BYTES + 1];

static uint32_t number_at(const uint8_t *bytes, size_t width)
{
	uint32_t number = 0;

	for (size_t i = 0; i < width; i++)
		number = number << 8 | bytes[i];
	return number;
}

static bool has_valid_checksum(const uint8_t *bytes, size_t length)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < length; i += 2)
		sum += number_at(bytes + i, 2);
	return sum % UINT16_MAX == 0;
}

static void swap(uint8_t *first, size_t width)
{
	uint8_t kept[sizeof(uint32_t)];

	memcpy(kept, first, width);
	memcpy(first, first + width, width);
	memcpy(first + width, kept, width);
}

/* An echo of the datagram, turned round again, is the same datagram. */
static void check_echo(const struct frame *frame, const uint8_t *payload)
{
	size_t length = frame_write_datagram(reply, frame->tuple, payload, frame->payload_length);

	REQUIRE(length && has_valid_checksum(reply + IP, IP_BODY - IP));
	swap(reply + IP_SOURCE, sizeof(uint32_t));
	swap(reply + IP_BODY, sizeof(uint16_t));

	struct frame echo = frame_classify(reply, length);

	REQUIRE(echo.kind == FRAME_DATAGRAM && echo.payload_length == frame->payload_length);
	REQUIRE(!memcmp(&echo.tuple, &frame->tuple, sizeof(echo.tuple)));
	REQUIRE(!memcmp(reply + echo.payload_offset, payload, echo.payload_length));
}

static void check_refusal(const struct frame *frame)
{
	size_t length = frame_write_unreachable(reply, frame->tuple);

	REQUIRE(length == IP + number_at(reply + IP_LENGTH, 2));
	REQUIRE(has_valid_checksum(reply + IP, IP_BODY - IP));
	REQUIRE(has_valid_checksum(reply + IP_BODY, length - IP_BODY));
}

static void check_ping(const struct frame *frame, const uint8_t *body)
{
	const uint8_t *payload = body + ICMP_HEADER_BYTES;
	size_t length = frame_write_echo(reply, frame->tuple, payload, frame->payload_length);

	reply[length] = 0;
	REQUIRE(length == IP_BODY + ICMP_HEADER_BYTES + frame->payload_length);
	REQUIRE(reply[IP_BODY] == 0 && has_valid_checksum(reply + IP_BODY, length - IP_BODY));
	REQUIRE(!memcmp(reply + IP_BODY + ICMP_ID, body + ICMP_ID, length - IP_BODY - ICMP_ID));
	length = frame_write_prohibited(reply, frame->tuple);
	REQUIRE(has_valid_checksum(reply + IP_BODY, length - IP_BODY));
}

/* With its checksum finished and turned round, it is valid and the same. */
static void check_segment(const struct frame *frame)
{
	size_t length = frame_write_segment(reply, frame->tuple, &frame->segment, 0);

	frame_finish_checksum(reply, length, FRAME_TCP_START, FRAME_TCP_CHECKSUM);
	swap(reply + IP_SOURCE, sizeof(uint32_t));
	swap(reply + IP_BODY, sizeof(uint16_t));

	struct segment echo = frame_classify(reply, length).segment, sent = frame->segment;

	REQUIRE(!frame->tuple.zone_port ||
		(echo.sequence == sent.sequence && echo.window == sent.window &&
		 echo.scale == sent.scale && echo.max_bytes == sent.max_bytes));
	/* The rest of the pseudo-header. */
	memcpy(reply + length, (uint8_t[]){0, IPPROTO_TCP, 0, (uint8_t)(length - IP_BODY)}, 4);
	REQUIRE(has_valid_checksum(reply + IP_SOURCE, length + 4 - IP_SOURCE));
}

FUZZ(input)
{
	const uint8_t *bytes = input->bytes;
	struct frame frame = frame_classify(bytes, input->length);

	if (frame.kind == FRAME_MALFORMED || frame.kind == FRAME_IGNORED)
		return;
	if (number_at(bytes + ETHERTYPE, 2) == ETHERTYPE_ARP) {
		REQUIRE(frame.kind == FRAME_ARP);
		return;
	}
	const uint8_t *body = bytes + IP + 4 * (bytes[IP] & 0xf);
	const uint8_t *end = bytes + IP + number_at(bytes + IP_LENGTH, 2);
	const uint8_t *payload = bytes + frame.payload_offset;

	REQUIRE(frame.payload_offset <= FRAME_MAX_HEADER_BYTES &&
		payload + frame.payload_length == end);
	REQUIRE(body >= bytes + IP_BODY && end <= bytes + input->length);
	REQUIRE(number_at(bytes + IP_SOURCE, 4) == ALCOVE_NET_ZONE);
	REQUIRE(!(number_at(bytes + IP_FRAGMENT, 2) & 0x3fff));
	REQUIRE(frame.tuple.remote_address == number_at(bytes + IP_DESTINATION, 4));
	if (frame.kind == FRAME_ECHO) {
		REQUIRE(bytes[IP_CARRIED] == IPPROTO_ICMP && *body == ECHO_REQUEST);
		check_ping(&frame, body);
		return;
	}
	REQUIRE(frame.tuple.zone_port == number_at(body, 2));
	REQUIRE(frame.tuple.remote_port == number_at(body + 2, 2));
	if (frame.kind == FRAME_DATAGRAM) {
		REQUIRE(bytes[IP_CARRIED] == IPPROTO_UDP && payload == body + UDP_HEADER_BYTES);
		check_echo(&frame, payload);
		check_refusal(&frame);
		return;
	}
	REQUIRE(frame.kind == FRAME_SEGMENT && bytes[IP_CARRIED] == IPPROTO_TCP);
	REQUIRE(payload == body + 4 * (body[TCP_OFFSET] >> 4) &&
		payload >= body + TCP_HEADER_BYTES);
	REQUIRE(frame.segment.flags == body[TCP_FLAGS] &&
		frame.segment.sequence == number_at(body + 4, 4));
	check_segment(&frame);
}
