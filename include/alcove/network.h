/* SPDX-License-Identifier: MIT */
/* The link between a zone and its gateway. Every zone has the same addresses, in the host's order.
 */
#ifndef ALCOVE_NETWORK_H
#define ALCOVE_NETWORK_H

#define ALCOVE_NET_DEVICE "eth0"

/* RFC 7335 sets 192.0.0.0/29 aside for links that never leave a host. */
#define ALCOVE_NET_NETWORK 0xc0000000U
#define ALCOVE_NET_MASK 0xfffffff8U
#define ALCOVE_NET_GATEWAY 0xc0000001U /* also the name server, and dom0's loopback */
#define ALCOVE_NET_GATEWAY_TEXT "192.0.0.1"
#define ALCOVE_NET_ZONE 0xc0000002U

/* For hosts that a zone could not dial. 198.18.0.0/15 is set aside for benchmarks. */
#define ALCOVE_NET_STAND_IN_BASE 0xc6120000U
#define ALCOVE_NET_STAND_IN_COUNT 0x20000U

/* A datagram to this port of the gateway asks it to take at once what the zone has yet to send. */
#define ALCOVE_NET_ENDING_PORT 9

/* Docker's name server, 127.0.0.11. It asks others from the ports that have all of these bits. */
#define ALCOVE_NET_RESOLVER 0x7f00000bU
#define ALCOVE_NET_RESOLVER_FIRST_PORT 0xf000

/* clang-format off */
#define ALCOVE_NET_ZONE_MAC {0x52, 0x54, 0xc0, 0, 0, 2}
/* clang-format on */

/* TCP ends in the gateway, so the uplink's MTU does not matter, and large frames are cheap. */
#define ALCOVE_NET_MTU 65520
#define ALCOVE_NET_MAX_FRAME_BYTES (ALCOVE_NET_MTU + 14)

#endif
