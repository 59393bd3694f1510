#include "agent/engine/tap.h"

#include <alcove/network.h>
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/if_tun.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/tc_act/tc_mirred.h>
#include <linux/tc_act/tc_skbmod.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/scope.h"

#define INGRESS_HANDLE TC_H_MAKE(TC_H_INGRESS, 0)
#define MAX_INSTRUCTIONS 96

/* A device tries its filters in this order. */
enum rank {
	RANK_ANSWERS = 1,
	RANK_NEIGHBOURS,
	RANK_GROUPS,
	RANK_SOURCES,
	RANK_REST,
};

/* Of the four bytes at an offset in the frame. A list of them ends with a mask of 0. */
struct test {
	uint32_t offset, mask, value;
};

/* clang-format off */
#define BYTE_IS(offset, value) {(offset) - 3, 0xff, (value)}
#define PAIR_IS(offset, value) {(offset) - 2, 0xffff, (value)}
#define TYPE_IS(type) PAIR_IS(12, type)
/* With no options, and not a later fragment. */
#define IPV4_WITH(protocol) TYPE_IS(ETH_P_IP), BYTE_IS(14, 0x45), {20, 0x1fff00ff, (protocol)}
#define IPV6_WITH(protocol) TYPE_IS(ETH_P_IPV6), BYTE_IS(20, protocol)
#define AFTER_IPV4 34
#define AFTER_IPV6 54
#define IS_ANSWER(offset) {(offset), 0xffff0000 | ALCOVE_NET_RESOLVER_FIRST_PORT, \
			   NS_DEFAULTPORT << 16 | ALCOVE_NET_RESOLVER_FIRST_PORT}
#define ALL_OF(...) (const struct test[]){__VA_ARGS__, {0}}
#define ANY_OF(...) (const struct test *const[]){__VA_ARGS__, NULL}
/* clang-format on */

static const struct test *const *const answers =
	ANY_OF(ALL_OF(IPV4_WITH(IPPROTO_UDP), IS_ANSWER(AFTER_IPV4)),
	       ALL_OF(IPV4_WITH(IPPROTO_TCP), IS_ANSWER(AFTER_IPV4)),
	       ALL_OF(IPV6_WITH(IPPROTO_UDP), IS_ANSWER(AFTER_IPV6)),
	       ALL_OF(IPV6_WITH(IPPROTO_TCP), IS_ANSWER(AFTER_IPV6)));
static const struct test *const *const neighbours =
	ANY_OF(ALL_OF(TYPE_IS(ETH_P_ARP), PAIR_IS(20, ARPOP_REPLY)),
	       ALL_OF(IPV6_WITH(IPPROTO_ICMPV6), BYTE_IS(AFTER_IPV6, ND_NEIGHBOR_ADVERT)));
static const struct test *const *const groups = ANY_OF(ALL_OF({0, 1 << 24, 1 << 24}));
static const struct test *const *const everything = ANY_OF((const struct test[]){{0}});

/* One with neither of the last two leaves the frame to the namespace. */
struct filter {
	uint32_t device;
	enum rank rank;
	uint32_t number; /* within its rank, from 0 */
	const struct test *const *frames;
	const struct tc_mirred *forwarding;
	const uint8_t *new_destination; /* the frame then goes on to the next rank */
};

/* Classic BPF, because that classifier alone can replace a filter in one step. */
static void put_program(struct nlmsghdr *request, const struct test *const *frames)
{
	struct sock_filter program[MAX_INSTRUCTIONS], *next = program;

	for (; *frames; frames++) {
		struct sock_filter *first = next;

		for (const struct test *test = *frames; test->mask; test++) {
			*next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
							       test->offset);
			*next++ = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND, test->mask);
			*next++ = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JEQ, test->value);
		}
		for (; first < next; first++)
			if (BPF_CLASS(first->code) == BPF_JMP)
				first->jf = (uint8_t)(next - first);
		*next++ = (struct sock_filter)BPF_STMT(BPF_RET, UINT32_MAX);
	}
	*next++ = (struct sock_filter)BPF_STMT(BPF_RET, 0);
	mnl_attr_put_u16(request, TCA_BPF_OPS_LEN, (uint16_t)(next - program));
	mnl_attr_put(request, TCA_BPF_OPS, (size_t)(next - program) * sizeof(*next), program);
}

static void put_action(struct nlmsghdr *request, const struct filter *filter)
{
	struct tc_skbmod change = {.action = TC_ACT_UNSPEC, .flags = SKBMOD_F_DMAC};
	struct nlattr *actions = mnl_attr_nest_start(request, TCA_BPF_ACT);
	struct nlattr *first = mnl_attr_nest_start(request, 1);

	mnl_attr_put_strz(request, TCA_ACT_KIND, filter->forwarding ? "mirred" : "skbmod");

	struct nlattr *parameters = mnl_attr_nest_start(request, TCA_ACT_OPTIONS);

	if (filter->forwarding) {
		mnl_attr_put(request, TCA_MIRRED_PARMS, sizeof(*filter->forwarding),
			     filter->forwarding);
	} else {
		mnl_attr_put(request, TCA_SKBMOD_PARMS, sizeof(change), &change);
		mnl_attr_put(request, TCA_SKBMOD_DMAC, ETH_ALEN, filter->new_destination);
	}
	mnl_attr_nest_end(request, parameters);
	mnl_attr_nest_end(request, first);
	mnl_attr_nest_end(request, actions);
}

static struct nlmsghdr *begin_filter(struct rtnetlink_buffer *buffer, uint16_t type, uint16_t flags,
				     const struct filter *filter)
{
	struct tcmsg header = {.tcm_ifindex = (int)filter->device,
			       .tcm_handle = filter->number + 1,
			       .tcm_parent = INGRESS_HANDLE,
			       .tcm_info = filter->rank << 16 | htons(ETH_P_ALL)};
	struct nlmsghdr *request = rtnetlink_begin(buffer, type, flags, &header, sizeof(header));

	mnl_attr_put_strz(request, TCA_KIND, "bpf");
	return request;
}

static int set_filter(struct mnl_socket *kernel, struct filter filter)
{
	struct rtnetlink_buffer buffer;
	struct nlmsghdr *request =
		begin_filter(&buffer, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, &filter);
	struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);

	put_program(request, filter.frames);
	if (filter.forwarding || filter.new_destination)
		put_action(request, &filter);
	mnl_attr_nest_end(request, options);
	return rtnetlink_call(kernel, request);
}

/* Returns whether there was one. */
static bool remove_filter(struct mnl_socket *kernel, struct filter filter)
{
	struct rtnetlink_buffer buffer;

	return !rtnetlink_call(kernel, begin_filter(&buffer, RTM_DELTFILTER, 0, &filter));
}

static int change_queue(struct mnl_socket *kernel, uint16_t type, uint32_t device)
{
	struct tcmsg queue = {.tcm_ifindex = (int)device,
			      .tcm_handle = INGRESS_HANDLE,
			      .tcm_parent = TC_H_INGRESS};
	struct rtnetlink_buffer buffer;
	struct nlmsghdr *request =
		rtnetlink_begin(&buffer, type, type == RTM_NEWQDISC ? NLM_F_CREATE | NLM_F_EXCL : 0,
				&queue, sizeof(queue));

	if (type == RTM_NEWQDISC)
		mnl_attr_put_strz(request, TCA_KIND, "ingress");
	return rtnetlink_call(kernel, request) && errno != EEXIST ? -1 : 0;
}

static struct tc_mirred redirection_to(uint32_t device)
{
	return (struct tc_mirred){
		.action = TC_ACT_STOLEN, .eaction = TCA_EGRESS_REDIR, .ifindex = device};
}

static int join_inwards(struct mnl_socket *kernel, const struct interfaces *interfaces,
			const struct interface *interface, bool spares_answers)
{
	uint32_t device = interface->index;
	struct tc_mirred to_tap = redirection_to(interfaces->tap_index);
	struct tc_mirred to_both = {
		.action = TC_ACT_OK, .eaction = TCA_EGRESS_MIRROR, .ifindex = to_tap.ifindex};
	/* Or the zone would hear one network's broadcasts on all of its interfaces. */
	struct filter narrowing = {device, RANK_GROUPS, 0, groups, NULL, interface->mac};

	if (change_queue(kernel, RTM_NEWQDISC, device) ||
	    (interfaces->count > 1 && set_filter(kernel, narrowing)))
		return -1;
	if (interfaces->count == 1)
		remove_filter(kernel, narrowing);
	if (spares_answers &&
	    (set_filter(kernel, (struct filter){device, RANK_ANSWERS, .frames = answers}) ||
	     set_filter(kernel,
			(struct filter){device, RANK_NEIGHBOURS, 0, neighbours, &to_both, NULL})))
		return -1;
	return set_filter(kernel, (struct filter){device, RANK_REST, 0, everything, &to_tap, NULL});
}

static int join_outwards(struct mnl_socket *kernel, const struct interfaces *interfaces,
			 uint32_t position)
{
	const uint8_t *mac = interfaces->each[position].mac;
	struct tc_mirred out = redirection_to(interfaces->each[position].index);
	struct filter filter = {interfaces->tap_index, RANK_REST, 0, everything, &out, NULL};
	const struct test *const *from_it =
		ANY_OF(ALL_OF(PAIR_IS(ETH_ALEN, mac[0] << 8 | mac[1]),
			      {ETH_ALEN + 2, UINT32_MAX,
			       (uint32_t)mac[2] << 24 | mac[3] << 16 | mac[4] << 8 | mac[5]}));

	if (position)
		filter = (struct filter){filter.device, RANK_SOURCES, position - 1,
					 from_it,	&out,	      NULL};
	return set_filter(kernel, filter);
}

int tap_join(struct mnl_socket *kernel, const struct interfaces *interfaces, bool spares_answers,
	     struct error *error)
{
	struct filter stale = {interfaces->tap_index, RANK_SOURCES,
			       .number = (uint32_t)interfaces->count - 1};

	for (uint32_t i = 0; i < interfaces->count; i++)
		if (join_outwards(kernel, interfaces, i) ||
		    join_inwards(kernel, interfaces, &interfaces->each[i], spares_answers))
			return error_from_errno(
				error,
				"cannot redirect it, with sch_ingress, cls_bpf, act_mirred and act_skbmod");
	while (remove_filter(kernel, stale))
		stale.number++;
	return 0;
}

int tap_open(struct mnl_socket *kernel, const char *zone_id, struct interfaces *interfaces,
	     struct error *error)
{
	scoped_fd int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	struct ifreq wanted = {.ifr_name = INTERFACES_TAP_NAME, .ifr_flags = IFF_TAP | IFF_NO_PI};
	struct rtnetlink_buffer buffer;
	struct error ignored;

	if (tap < 0 || ioctl(tap, TUNSETIFF, &wanted))
		return error_from_errno(error, "cannot make a tap with /dev/net/tun");
	/* The zone would hear it look for routers. A kernel without IPv6 has no such setting. */
	file_write_text(AT_FDCWD, "/proc/sys/net/ipv6/conf/" INTERFACES_TAP_NAME "/disable_ipv6",
			"1", &ignored);
	interfaces->tap_index = if_nametoindex(INTERFACES_TAP_NAME);

	struct ifinfomsg up = {
		.ifi_index = (int)interfaces->tap_index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
	struct nlmsghdr *request = rtnetlink_begin(&buffer, RTM_NEWLINK, 0, &up, sizeof(up));

	mnl_attr_put_u32(request, IFLA_MTU, ALCOVE_NET_MTU);
	mnl_attr_put_str(request, IFLA_IFALIAS, zone_id);
	if (rtnetlink_call(kernel, request) ||
	    change_queue(kernel, RTM_NEWQDISC, interfaces->tap_index))
		return error_from_errno(error, "cannot set up a tap, with sch_ingress");
	/* An earlier zone in this namespace left its own. */
	for (size_t i = 0; i < interfaces->count; i++)
		change_queue(kernel, RTM_DELQDISC, interfaces->each[i].index);
	return take_fd(&tap);
}
