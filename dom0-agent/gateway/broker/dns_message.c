#include "gateway/broker/dns_message.h"

#include <arpa/nameser.h>
#include <string.h>

#define ANSWER_TTL_SECONDS 30

/* A dot inside a label would let one name pass for another. */
static bool join_labels(const uint8_t *label, char name[HOST_NAME_BYTES])
{
	char joined[NS_MAXCDNAME];
	size_t length = 0;

	for (; *label; label += 1 + *label) {
		if (memchr(label + 1, '.', *label))
			return false;
		memcpy(joined + length, label + 1, *label);
		length += *label;
		joined[length++] = '.';
	}
	return host_name_normalise(joined, length, name);
}

bool dns_query_parse(const uint8_t *bytes, size_t length, struct dns_query *query)
{
	size_t end = NS_HFIXEDSZ;
	HEADER header;

	if (length < NS_HFIXEDSZ)
		return false;
	memcpy(&header, bytes, NS_HFIXEDSZ);
	if (header.qr || header.opcode != ns_o_query || ntohs(header.qdcount) != 1)
		return false;
	/* The only name has nothing before it to point to, so compression is an error too. */
	for (; end < length && bytes[end]; end += 1 + bytes[end])
		if (bytes[end] > NS_MAXLABEL)
			return false;
	if (end - NS_HFIXEDSZ >= NS_MAXCDNAME || end + 1 + NS_QFIXEDSZ > length)
		return false;
	if (!join_labels(bytes + NS_HFIXEDSZ, query->name))
		query->name[0] = '\0';
	query->wants_ipv4 =
		!memcmp(bytes + end + 1, (uint8_t[]){0, ns_t_a, 0, ns_c_in}, NS_QFIXEDSZ);
	query->length = end + 1 + NS_QFIXEDSZ;
	memcpy(query->bytes, bytes, query->length);
	return true;
}

void dns_query_answer(struct dns_query *query, enum dns_result result, const uint32_t *addresses,
		      size_t count)
{
	/* The name is a pointer to the question's. */
	static const uint8_t record[] = {
		NS_CMPRSFLGS,	    NS_HFIXEDSZ, 0,	     ns_t_a, 0, ns_c_in, 0, 0, 0,
		ANSWER_TTL_SECONDS, 0,		 NS_INADDRSZ};
	HEADER asked;

	memcpy(&asked, query->bytes, NS_HFIXEDSZ);

	HEADER header = {.id = asked.id,
			 .qr = 1,
			 .rd = asked.rd,
			 .ra = 1,
			 .rcode = result,
			 .qdcount = asked.qdcount,
			 .ancount = htons((uint16_t)count)};

	memcpy(query->bytes, &header, NS_HFIXEDSZ);
	for (size_t i = 0; i < count; i++) {
		uint32_t address = htonl(addresses[i]);

		memcpy(mempcpy(query->bytes + query->length, record, sizeof(record)), &address,
		       sizeof(address));
		query->length += sizeof(record) + sizeof(address);
	}
}
