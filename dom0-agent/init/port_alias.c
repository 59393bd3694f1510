#include "init/port_alias.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netlink.h>

#include "base/scope.h"

#define NAME "alcove" /* of the table, and of its chain */
#define BATCH_BYTES 8192

struct expression {
	struct nlattr *item, *data;
};

/* UDP and TCP have their ports in the same places. */
struct rewrite {
	uint8_t protocol;
	uint32_t checksum_offset, address_offset, port_offset;
	uint32_t address;
	uint16_t from, to;
};

/* Debian has no static libmnl, which init would need. The batch starts zeroed. */
static char *tail_of(const struct nlmsghdr *message)
{
	return (char *)message + message->nlmsg_len;
}

static struct nlattr *put(struct nlmsghdr *message, uint16_t type, const void *value, size_t length)
{
	struct nlattr *attribute = (struct nlattr *)tail_of(message);

	*attribute = (struct nlattr){(uint16_t)(NLA_HDRLEN + length), type};
	memcpy(attribute + 1, value, length);
	message->nlmsg_len += NLA_ALIGN(attribute->nla_len);
	return attribute;
}

static void put_text(struct nlmsghdr *message, uint16_t type, const char *text)
{
	put(message, type, text, strlen(text) + 1);
}

static struct nlattr *open_nest(struct nlmsghdr *message, uint16_t type)
{
	return put(message, NLA_F_NESTED | type, "", 0);
}

static void close_nest(const struct nlmsghdr *message, struct nlattr *nest)
{
	nest->nla_len = (uint16_t)(tail_of(message) - (char *)nest);
}

static struct nlmsghdr *begin(void *place, uint16_t type, uint16_t flags)
{
	struct nlmsghdr *message = place;

	*message = (struct nlmsghdr){NLMSG_LENGTH(sizeof(struct nfgenmsg)), type,
				     .nlmsg_flags = NLM_F_REQUEST | flags};
	*(struct nfgenmsg *)NLMSG_DATA(message) =
		(struct nfgenmsg){NFPROTO_IPV4, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
	return message;
}

static struct nlmsghdr *begin_after(const struct nlmsghdr *last, enum nf_tables_msg_types type)
{
	return begin(tail_of(last), NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE);
}

static void put_number(struct nlmsghdr *message, uint16_t type, uint32_t value)
{
	put(message, type, &(uint32_t){htonl(value)}, sizeof(value));
}

static void put_value(struct nlmsghdr *message, uint16_t type, const void *value, size_t length)
{
	struct nlattr *data = open_nest(message, type);

	put(message, NFTA_DATA_VALUE, value, length);
	close_nest(message, data);
}

static struct expression open_expression(struct nlmsghdr *rule, const char *name)
{
	struct nlattr *item = open_nest(rule, NFTA_LIST_ELEM);

	put_text(rule, NFTA_EXPR_NAME, name);
	return (struct expression){item, open_nest(rule, NFTA_EXPR_DATA)};
}

static void close_expression(struct nlmsghdr *rule, struct expression expression)
{
	close_nest(rule, expression.data);
	close_nest(rule, expression.item);
}

static struct expression open_payload(struct nlmsghdr *rule, uint16_t direction, uint32_t base,
				      uint32_t offset, uint32_t length)
{
	struct expression payload = open_expression(rule, "payload");

	put_number(rule, direction, NFT_REG_1);
	put_number(rule, NFTA_PAYLOAD_BASE, base);
	put_number(rule, NFTA_PAYLOAD_OFFSET, offset);
	put_number(rule, NFTA_PAYLOAD_LEN, length);
	return payload;
}

static void require(struct nlmsghdr *rule, uint32_t base, uint32_t offset, const void *value,
		    uint32_t length)
{
	close_expression(rule, open_payload(rule, NFTA_PAYLOAD_DREG, base, offset, length));

	struct expression comparison = open_expression(rule, "cmp");

	put_number(rule, NFTA_CMP_SREG, NFT_REG_1);
	put_number(rule, NFTA_CMP_OP, NFT_CMP_EQ);
	put_value(rule, NFTA_CMP_DATA, value, length);
	close_expression(rule, comparison);
}

static struct nlmsghdr *add_rule(const struct nlmsghdr *last, struct rewrite rewrite)
{
	struct nlmsghdr *rule = begin_after(last, NFT_MSG_NEWRULE);

	put_text(rule, NFTA_RULE_TABLE, NAME);
	put_text(rule, NFTA_RULE_CHAIN, NAME);

	struct nlattr *expressions = open_nest(rule, NFTA_RULE_EXPRESSIONS);

	require(rule, NFT_PAYLOAD_NETWORK_HEADER, rewrite.address_offset,
		&(uint32_t){htonl(rewrite.address)}, sizeof(uint32_t));
	require(rule, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, protocol),
		&rewrite.protocol, sizeof(uint8_t));
	require(rule, NFT_PAYLOAD_TRANSPORT_HEADER, rewrite.port_offset,
		&(uint16_t){htons(rewrite.from)}, sizeof(uint16_t));

	struct expression step = open_expression(rule, "immediate");

	put_number(rule, NFTA_IMMEDIATE_DREG, NFT_REG_1);
	put_value(rule, NFTA_IMMEDIATE_DATA, &(uint16_t){htons(rewrite.to)}, sizeof(uint16_t));
	close_expression(rule, step);
	step = open_payload(rule, NFTA_PAYLOAD_SREG, NFT_PAYLOAD_TRANSPORT_HEADER,
			    rewrite.port_offset, sizeof(uint16_t));
	put_number(rule, NFTA_PAYLOAD_CSUM_TYPE, NFT_PAYLOAD_CSUM_INET);
	put_number(rule, NFTA_PAYLOAD_CSUM_OFFSET, rewrite.checksum_offset);
	close_expression(rule, step);
	close_nest(rule, expressions);
	return rule;
}

static struct nlmsghdr *add_rules(const struct nlmsghdr *last, uint8_t protocol, uint32_t checksum,
				  uint32_t address, uint16_t alias, uint16_t port)
{
	last = add_rule(last,
			(struct rewrite){protocol, checksum, offsetof(struct iphdr, daddr),
					 offsetof(struct udphdr, dest), address, alias, port});
	return add_rule(last,
			(struct rewrite){protocol, checksum, offsetof(struct iphdr, saddr),
					 offsetof(struct udphdr, source), address, port, alias});
}

static struct nlmsghdr *add_chain(const struct nlmsghdr *last)
{
	struct nlmsghdr *table = begin_after(last, NFT_MSG_NEWTABLE);

	put_text(table, NFTA_TABLE_NAME, NAME);
	put_number(table, NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);

	struct nlmsghdr *chain = begin_after(table, NFT_MSG_NEWCHAIN);

	put_text(chain, NFTA_CHAIN_TABLE, NAME);
	put_text(chain, NFTA_CHAIN_NAME, NAME);

	struct nlattr *hook = open_nest(chain, NFTA_CHAIN_HOOK);

	/* Last on the way out, so that the workload's own rules see the alias. */
	put_number(chain, NFTA_HOOK_HOOKNUM, NF_INET_POST_ROUTING);
	put_number(chain, NFTA_HOOK_PRIORITY, NF_IP_PRI_SELINUX_LAST);
	close_nest(chain, hook);
	return chain;
}

int port_alias_add(uint32_t address, uint16_t alias, uint16_t port, struct error *error)
{
	_Alignas(struct nlmsghdr) char batch[BATCH_BYTES] = "";
	scoped_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
	struct nlmsghdr *last = add_chain(begin(batch, NFNL_MSG_BATCH_BEGIN, 0));
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer;

	last = add_rules(last, IPPROTO_UDP, offsetof(struct udphdr, check), address, alias, port);
	last = add_rules(last, IPPROTO_TCP, offsetof(struct tcphdr, check), address, alias, port);
	/* Any failure is answered before this one is. */
	last->nlmsg_flags |= NLM_F_ACK;
	last = begin(tail_of(last), NFNL_MSG_BATCH_END, 0);
	if (send(kernel, batch, (size_t)(tail_of(last) - batch), 0) < 0 ||
	    recv(kernel, &answer, sizeof(answer), 0) < 0)
		return error_from_errno(error, "cannot reach nftables");
	errno = -answer.body.error;
	if (errno)
		return error_from_errno(error, "cannot redirect port %u", alias);
	/* The table is that socket's, and lasts while it is open. */
	take_fd(&kernel);
	return 0;
}
