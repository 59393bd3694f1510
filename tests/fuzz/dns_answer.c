/* The input is the room for a reply, and a name server's message. glibc's resolver reads the reply.
 */
#include <resolv.h>
#include <sys/param.h>

#include "fuzz.h"
#include "gateway/broker/dns_message.h"

#define ASKED                                                                                      \
	"\x12\x34\1\0\0\1\0\0\0\0\0\1"                                                             \
	"\1a\4test\0\0\x21\0\1"                                                                    \
	"\0\0\x29\4\0\0\0\0\0\0\0"
#define SRV_TARGET_OFFSET 6

static bool is_allowed(const char *name, uint16_t port)
{
	(void)port;
	return !strcmp(name, "a.test");
}

static void check_record(const ns_msg *reply, const ns_rr *record)
{
	char name[NS_MAXDNAME];

	REQUIRE(record->type != ns_t_a && record->type != ns_t_aaaa);
	if (record->type == ns_t_cname)
		REQUIRE(dn_expand(ns_msg_base(*reply), ns_msg_end(*reply), record->rdata, name,
				  sizeof(name)) > 0);
	if (record->type == ns_t_srv)
		REQUIRE(dn_expand(ns_msg_base(*reply), ns_msg_end(*reply),
				  record->rdata + SRV_TARGET_OFFSET, name, sizeof(name)) > 0 &&
			!strcasecmp(name, "a.test"));
}

FUZZ(input)
{
	static struct dns_reply made;
	uint16_t room = input_u16(input);
	struct dns_query query;
	ns_msg reply;
	ns_rr record;

	REQUIRE(dns_query_parse((const uint8_t *)ASKED, sizeof(ASKED) - 1, &query));
	query.room = MAX(room, NS_PACKETSZ);
	dns_reply_begin(&made, &query, DNS_FOUND);
	dns_reply_copy(&made, input->bytes, input->length, is_allowed);
	REQUIRE(made.length <= query.room && !ns_initparse(made.bytes, made.length, &reply));
	REQUIRE(ns_msg_id(reply) == 0x1234 && ns_msg_count(reply, ns_s_ar) == 1);
	for (ns_sect section = ns_s_an; section <= ns_s_ar; section++)
		for (int i = 0; i < ns_msg_count(reply, section); i++) {
			REQUIRE(!ns_parserr(&reply, section, i, &record));
			check_record(&reply, &record);
		}
}
