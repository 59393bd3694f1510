/* The input is a query from a zone. glibc's resolver, as the zone would, reads the reply. */
#include <resolv.h>

#include "base/array.h"
#include "fuzz.h"
#include "gateway/broker/dns_plan.h"

static void check_name(const struct dns_query *query, const ns_rr *question)
{
	char again[HOST_NAME_BYTES];

	if (!query->name[0])
		return;
	/* glibc escapes a dot or an odd byte within a label, so those would differ. */
	REQUIRE(!strcasecmp(query->name, ns_rr_name(*question)));
	REQUIRE(host_name_normalise(query->name, strlen(query->name), again));
	REQUIRE(!strcmp(again, query->name));
}

/* Only the allowed name goes upstream, or a service's name for it. */
static void check_plan(const struct dns_query *query)
{
	static struct gateway_settings settings = {
		.ask_ms = 1,
		.rules = {.count = 1, .each = {{.kind = RULE_NAME, .name = "a.test"}}}};
	enum dns_step step = dns_plan_make(&settings, query, 0).step;
	const char *rest = query->name;

	if (step != DNS_ASK_FOR_ADDRESSES && step != DNS_ASK_FOR_RECORDS)
		return;
	for (int i = 0; i < 2 && step == DNS_ASK_FOR_RECORDS && *rest == '_'; i++)
		rest = strchr(rest, '.') + 1;
	REQUIRE(!strcmp(rest, "a.test"));
}

/* What dockerd gets is one question that glibc can read, and no record but our own of EDNS. */
static void check_rebuilt(const struct dns_query *query)
{
	uint8_t bytes[DNS_MAX_REBUILT_BYTES];
	ns_rr question, edns;
	ns_msg rebuilt;

	if (!query->name[0] || !query->type)
		return;
	REQUIRE(!ns_initparse(bytes, (int)dns_query_rebuild(query, bytes), &rebuilt));
	REQUIRE(ns_get16(bytes + 2) == 0x100 && ns_msg_count(rebuilt, ns_s_qd) == 1);
	REQUIRE(!ns_msg_count(rebuilt, ns_s_an) && !ns_msg_count(rebuilt, ns_s_ns));
	REQUIRE(!ns_parserr(&rebuilt, ns_s_qd, 0, &question));
	REQUIRE(ns_rr_type(question) == query->type && ns_rr_class(question) == ns_c_in);
	check_name(query, &question);
	REQUIRE(ns_msg_count(rebuilt, ns_s_ar) == query->has_edns);
	if (!query->has_edns)
		return;
	REQUIRE(!ns_parserr(&rebuilt, ns_s_ar, 0, &edns) && ns_rr_type(edns) == ns_t_opt);
	REQUIRE(!ns_rr_rdlen(edns) && !ns_rr_ttl(edns) && ns_rr_class(edns) <= query->room);
}

FUZZ(input)
{
	static const uint32_t addresses[] = {1, 2, 3, 4, 5, 6, 7, UINT32_MAX};
	static struct dns_reply made;
	struct dns_query query;
	ns_rr question, answer;
	ns_msg reply;

	if (!dns_query_parse(input->bytes, input->length, &query))
		return;
	REQUIRE(query.length <= input->length);

	uint16_t id = ns_get16(input->bytes);
	int count = id % (ARRAY_LENGTH(addresses) + 1);

	dns_reply_begin(&made, &query, DNS_FOUND);
	for (int i = 0; i < count; i++)
		dns_reply_add_address(&made, addresses[i]);
	REQUIRE(made.length <= query.room && query.room <= DNS_MAX_DATAGRAM_BYTES);
	REQUIRE(!ns_initparse(made.bytes, made.length, &reply));
	REQUIRE(ns_msg_id(reply) == id && ns_msg_getflag(reply, ns_f_qr));
	REQUIRE(ns_msg_count(reply, ns_s_qd) == 1 && ns_msg_count(reply, ns_s_an) == count);
	REQUIRE(!ns_parserr(&reply, ns_s_qd, 0, &question));
	REQUIRE(query.type == (ns_rr_class(question) == ns_c_in ? ns_rr_type(question) : 0));
	check_plan(&query);
	check_rebuilt(&query);
	check_name(&query, &question);
	for (int i = 0; i < count; i++) {
		REQUIRE(!ns_parserr(&reply, ns_s_an, i, &answer));
		REQUIRE(!strcmp(ns_rr_name(answer), ns_rr_name(question)));
		REQUIRE(ns_rr_rdlen(answer) == NS_INADDRSZ);
		REQUIRE(ns_get32(ns_rr_rdata(answer)) == addresses[i]);
	}
}
