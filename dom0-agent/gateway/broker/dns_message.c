#include "gateway/broker/dns_message.h"

#include <resolv.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"

#define EDNS_RECORD_BYTES (1 + NS_RRFIXEDSZ)
#define UNFRAGMENTED_BYTES 1232 /* IPv6's least MTU, less the headers */
#define SRV_PORT_OFFSET 4
#define SRV_TARGET_OFFSET 6

/* "Service Parameter Keys" in RFC 9460. */
enum service_key {
	KEY_MANDATORY = 0,
	KEY_IPV4_HINT = 4,
	KEY_ECH = 5,
	KEY_IPV6_HINT = 6,
};

/* The types whose data may point into the message ("Domain Name Compression" in RFC 3597). */
static const struct layout {
	uint16_t type;
	uint8_t bytes_before, strings_before, names;
	bool is_compressed;
} layouts[] = {
	{ns_t_ns, 0, 0, 1, true},	  {ns_t_md, 0, 0, 1, true},
	{ns_t_mf, 0, 0, 1, true},	  {ns_t_cname, 0, 0, 1, true},
	{ns_t_soa, 0, 0, 2, true},	  {ns_t_mb, 0, 0, 1, true},
	{ns_t_mg, 0, 0, 1, true},	  {ns_t_mr, 0, 0, 1, true},
	{ns_t_ptr, 0, 0, 1, true},	  {ns_t_minfo, 0, 0, 2, true},
	{ns_t_mx, 2, 0, 1, true},	  {ns_t_rp, 0, 0, 2, false},
	{ns_t_afsdb, 2, 0, 1, false},	  {ns_t_rt, 2, 0, 1, false},
	{ns_t_sig, 18, 0, 1, false},	  {ns_t_px, 2, 0, 2, false},
	{ns_t_nxt, 0, 0, 1, false},	  {ns_t_naptr, 4, 3, 1, false},
	{ns_t_srv, 6, 0, 1, false},	  {DNS_TYPE_SVCB, 2, 0, 1, false},
	{DNS_TYPE_HTTPS, 2, 0, 1, false},
};

enum outcome {
	WRITTEN,
	NO_ROOM,
	DAMAGED
};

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

/* Its record follows the question, and has the size in place of a class (RFC 6891). */
static void read_edns(const uint8_t *record, size_t length, struct dns_query *query)
{
	query->has_edns =
		length >= EDNS_RECORD_BYTES && !*record && ns_get16(record + 1) == ns_t_opt;
	query->room = NS_PACKETSZ;
	if (query->has_edns)
		query->room = MIN(MAX(ns_get16(record + 3), NS_PACKETSZ), DNS_MAX_DATAGRAM_BYTES);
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
	query->type = ns_get16(bytes + end + 3) == ns_c_in ? ns_get16(bytes + end + 1) : 0;
	query->length = end + 1 + NS_QFIXEDSZ;
	memcpy(query->bytes, bytes, query->length);
	read_edns(bytes + query->length, header.arcount ? length - query->length : 0, query);
	return true;
}

size_t dns_query_rebuild(const struct dns_query *query, uint8_t bytes[DNS_MAX_REBUILT_BYTES])
{
	uint8_t edns[EDNS_RECORD_BYTES] = {0, 0, ns_t_opt};
	HEADER header = {.id = htons(ns_get16(query->bytes)),
			 .rd = 1,
			 .qdcount = htons(1),
			 .arcount = htons(query->has_edns)};

	memcpy(bytes, &header, NS_HFIXEDSZ);
	/* Each byte of the question has been checked, and a client may compare its case. */
	memcpy(bytes + NS_HFIXEDSZ, query->bytes + NS_HFIXEDSZ, query->length - NS_HFIXEDSZ);
	if (!query->has_edns)
		return query->length;
	ns_put16(MIN(query->room, UNFRAGMENTED_BYTES), edns + 3);
	memcpy(bytes + query->length, edns, sizeof(edns));
	return query->length + sizeof(edns);
}

static HEADER header_of(const struct dns_reply *reply)
{
	HEADER header;

	memcpy(&header, reply->bytes, NS_HFIXEDSZ);
	return header;
}

/* Keeps the records that have been written. */
static void finish(struct dns_reply *reply, HEADER header)
{
	static const uint8_t edns[EDNS_RECORD_BYTES] = {0, 0, ns_t_opt,
							DNS_MAX_DATAGRAM_BYTES >> 8};

	memcpy(reply->bytes, &header, NS_HFIXEDSZ);
	reply->records_end = reply->length;
	if (reply->has_edns) {
		memcpy(reply->bytes + reply->length, edns, sizeof(edns));
		reply->length += sizeof(edns);
	}
}

static void drop_records(struct dns_reply *reply, enum dns_result result, bool is_truncated)
{
	HEADER header = header_of(reply);

	header.rcode = result;
	header.tc = is_truncated;
	header.ancount = header.nscount = 0;
	reply->length = reply->question_end;
	reply->names[0] = reply->bytes;
	reply->names[1] = reply->bytes + NS_HFIXEDSZ;
	reply->names[2] = NULL;
	finish(reply, header);
}

void dns_reply_begin(struct dns_reply *reply, const struct dns_query *query, enum dns_result result)
{
	HEADER asked;

	memcpy(&asked, query->bytes, NS_HFIXEDSZ);

	HEADER header = {.id = asked.id,
			 .qr = 1,
			 .rd = asked.rd,
			 .ra = 1,
			 .qdcount = asked.qdcount,
			 .arcount = htons(query->has_edns)};

	memcpy(reply->bytes, query->bytes, query->length);
	memcpy(reply->bytes, &header, NS_HFIXEDSZ);
	reply->has_edns = query->has_edns;
	reply->room = query->room - (query->has_edns ? EDNS_RECORD_BYTES : 0);
	reply->question_end = query->length;
	drop_records(reply, result, false);
}

static bool put(struct dns_reply *reply, const void *bytes, size_t length)
{
	if (length > reply->room - reply->length)
		return false;
	memcpy(reply->bytes + reply->length, bytes, length);
	reply->length += length;
	return true;
}

/* The name is text, as dn_expand() gives it. */
static bool put_name(struct dns_reply *reply, const char *name, bool is_compressed)
{
	int length = dn_comp(name, reply->bytes + reply->length, (int)(reply->room - reply->length),
			     is_compressed ? reply->names : NULL,
			     reply->names + ARRAY_LENGTH(reply->names));

	reply->length += (size_t)MAX(length, 0);
	return length > 0;
}

static bool put_fixed_part(struct dns_reply *reply, uint16_t type, uint32_t ttl, size_t data_length)
{
	uint8_t fixed[NS_RRFIXEDSZ];

	ns_put16(type, fixed);
	ns_put16(ns_c_in, fixed + 2);
	ns_put32(ttl, fixed + 4);
	ns_put16((unsigned int)data_length, fixed + 8);
	return put(reply, fixed, sizeof(fixed));
}

static void add_own_answer(struct dns_reply *reply, uint16_t type, const void *data, size_t length)
{
	HEADER header = header_of(reply);

	reply->length = reply->records_end;
	if (put(reply, (uint8_t[]){NS_CMPRSFLGS, NS_HFIXEDSZ}, NS_INT16SZ) &&
	    put_fixed_part(reply, type, DNS_TTL_SECONDS, length) && put(reply, data, length))
		header.ancount = htons(ntohs(header.ancount) + 1);
	else
		reply->length = reply->records_end;
	finish(reply, header);
}

void dns_reply_add_address(struct dns_reply *reply, uint32_t address)
{
	add_own_answer(reply, ns_t_a, &(uint32_t){htonl(address)}, sizeof(address));
}

void dns_reply_add_name(struct dns_reply *reply, const char *name)
{
	uint8_t labels[NS_MAXCDNAME];
	int length = dn_comp(name, labels, sizeof(labels), NULL, NULL);

	if (length > 0)
		add_own_answer(reply, ns_t_ptr, labels, (size_t)length);
}

/*
 * A hint is an address that nobody has judged, and with ECH a client would send another SNI. A
 * record that insists on one of those could not be used anyway, so the list of such keys goes too.
 */
static enum outcome copy_service_parameters(struct dns_reply *reply, const uint8_t *at,
					    const uint8_t *end)
{
	for (size_t length; at < end; at += length) {
		if (end - at < 2 * NS_INT16SZ)
			return DAMAGED;

		unsigned int key = ns_get16(at);

		length = 2 * NS_INT16SZ + ns_get16(at + NS_INT16SZ);
		if (length > (size_t)(end - at))
			return DAMAGED;
		if (key != KEY_MANDATORY && key != KEY_IPV4_HINT && key != KEY_ECH &&
		    key != KEY_IPV6_HINT && !put(reply, at, length))
			return NO_ROOM;
	}
	return WRITTEN;
}

static struct layout layout_of(uint16_t type)
{
	for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++)
		if (layouts[i].type == type)
			return layouts[i];
	return (struct layout){0};
}

static enum outcome copy_data(struct dns_reply *reply, const ns_msg *message, const ns_rr *record)
{
	struct layout layout = layout_of(record->type);
	const uint8_t *data = record->rdata, *end = data + record->rdlength;
	size_t at = layout.bytes_before;
	char name[NS_MAXDNAME];

	for (int i = 0; i < layout.strings_before; i++)
		at += 1 + (at < record->rdlength ? data[at] : 0);
	if (at > record->rdlength)
		return DAMAGED;
	if (!put(reply, data, at))
		return NO_ROOM;
	for (int i = 0; i < layout.names; i++) {
		int length = dn_expand(ns_msg_base(*message), end, data + at, name, sizeof(name));

		if (length < 0)
			return DAMAGED;
		at += (size_t)length;
		if (!put_name(reply, name, layout.is_compressed))
			return NO_ROOM;
	}
	if (record->type == DNS_TYPE_SVCB || record->type == DNS_TYPE_HTTPS)
		return copy_service_parameters(reply, data + at, end);
	return put(reply, data + at, record->rdlength - at) ? WRITTEN : NO_ROOM;
}

static enum outcome copy_record(struct dns_reply *reply, const ns_msg *message, const ns_rr *record)
{
	if (!put_name(reply, record->name, true) ||
	    !put_fixed_part(reply, record->type, record->ttl, 0))
		return NO_ROOM;

	size_t start = reply->length;
	enum outcome outcome = copy_data(reply, message, record);

	ns_put16((unsigned int)(reply->length - start), reply->bytes + start - NS_INT16SZ);
	return outcome;
}

static bool is_wanted_answer(const ns_msg *message, const ns_rr *record,
			     dns_target_judge *keeps_target)
{
	char text[NS_MAXDNAME], name[HOST_NAME_BYTES];

	if (record->type != ns_t_srv || !keeps_target)
		return record->type != ns_t_a && record->type != ns_t_aaaa &&
		       record->type != ns_t_opt;
	return record->rdlength > SRV_TARGET_OFFSET &&
	       dn_expand(ns_msg_base(*message), ns_msg_end(*message),
			 record->rdata + SRV_TARGET_OFFSET, text, sizeof(text)) > 0 &&
	       keeps_target(host_name_normalise(text, strlen(text), name) ? name : "",
			    (uint16_t)ns_get16(record->rdata + SRV_PORT_OFFSET));
}

/* Of the authorities only the SOA is kept, which says how long an absence holds. */
static enum outcome copy_section(struct dns_reply *reply, ns_msg *message, ns_sect section,
				 dns_target_judge *keeps_target, uint16_t *count)
{
	enum outcome outcome = WRITTEN;
	ns_rr record;

	for (int i = 0; i < ns_msg_count(*message, section) && outcome == WRITTEN; i++) {
		if (ns_parserr(message, section, i, &record))
			return DAMAGED;
		if (record.rr_class == ns_c_in &&
		    (section == ns_s_an ? is_wanted_answer(message, &record, keeps_target)
					: record.type == ns_t_soa)) {
			outcome = copy_record(reply, message, &record);
			++*count;
		}
	}
	return outcome;
}

void dns_reply_copy(struct dns_reply *reply, const uint8_t *message, size_t length,
		    dns_target_judge *keeps_target)
{
	HEADER header = header_of(reply);
	uint16_t answers = 0, authorities = 0;
	ns_msg parsed;
	enum outcome outcome = ns_initparse(message, (int)length, &parsed) ? DAMAGED : WRITTEN;

	reply->length = reply->question_end;
	if (outcome == WRITTEN) {
		header.rcode = ns_msg_getflag(parsed, ns_f_rcode);
		outcome = copy_section(reply, &parsed, ns_s_an, keeps_target, &answers);
	}
	if (outcome == WRITTEN)
		outcome = copy_section(reply, &parsed, ns_s_ns, NULL, &authorities);
	header.ancount = htons(answers);
	header.nscount = htons(authorities);
	if (outcome == WRITTEN)
		finish(reply, header);
	else if (outcome == NO_ROOM)
		drop_records(reply, header.rcode, true);
	else
		drop_records(reply, DNS_SERVER_FAILURE, false);
}
