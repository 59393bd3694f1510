/* The input is a query from a zone. glibc's resolver, as the zone would, reads the reply. */
#include <resolv.h>

#include "fuzz.h"
#include "gateway/broker/dns_message.h"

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

FUZZ(input)
{
	static const uint32_t addresses[DNS_MAX_ANSWERS] = {1, 2, 3, 4, 5, 6, 7, UINT32_MAX};
	struct dns_query query;
	ns_rr question, answer;
	ns_msg reply;

	if (!dns_query_parse(input->bytes, input->length, &query))
		return;
	REQUIRE(query.length <= input->length);

	uint16_t id = ns_get16(input->bytes);
	int count = id % (DNS_MAX_ANSWERS + 1);

	dns_query_answer(&query, DNS_FOUND, addresses, count);
	REQUIRE(query.length <= DNS_MAX_REPLY_BYTES);
	REQUIRE(!ns_initparse(query.bytes, query.length, &reply));
	REQUIRE(ns_msg_id(reply) == id && ns_msg_getflag(reply, ns_f_qr));
	REQUIRE(ns_msg_count(reply, ns_s_qd) == 1 && ns_msg_count(reply, ns_s_an) == count);
	REQUIRE(!ns_parserr(&reply, ns_s_qd, 0, &question));
	REQUIRE(query.wants_ipv4 ==
		(ns_rr_type(question) == ns_t_a && ns_rr_class(question) == ns_c_in));
	check_name(&query, &question);
	for (int i = 0; i < count; i++) {
		REQUIRE(!ns_parserr(&reply, ns_s_an, i, &answer));
		REQUIRE(!strcmp(ns_rr_name(answer), ns_rr_name(question)));
		REQUIRE(ns_rr_rdlen(answer) == NS_INADDRSZ);
		REQUIRE(ns_get32(ns_rr_rdata(answer)) == addresses[i]);
	}
}
