/*
 * The system calls that a stack makes, as rules for its process's jail. It holds sockets of dom0's
 * network, so that process must have no way to dial anew: neither connect() nor MSG_FASTOPEN.
 * The broker shares those sockets' flags, and would wait for ever on one that was made to block.
 */
#ifndef ALCOVE_STACK_CALLS_H
#define ALCOVE_STACK_CALLS_H

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/jail.h"

/* clang-format off */
#define STACK_CALLS \
	{.call = SYS_close}, \
	{.call = SYS_epoll_ctl}, \
	{.call = SYS_epoll_wait}, \
	{.call = SYS_poll}, \
	{.call = SYS_recvfrom}, \
	{.call = SYS_recvmsg}, \
	{.call = SYS_shutdown}, \
	{.call = SYS_timerfd_create}, \
	{.call = SYS_timerfd_settime}, \
	{SYS_fcntl, .argument = 1, .mask = UINT32_MAX, .value = F_SETFL, \
	 .next_value = O_NONBLOCK}, \
	{SYS_sendmsg, .argument = 2, .mask = MSG_FASTOPEN}, \
	{SYS_sendto, .argument = 3, .mask = MSG_FASTOPEN}, \
	{SYS_setsockopt, .argument = 1, .mask = UINT32_MAX, .value = SOL_SOCKET, \
	 .next_value = SO_PEEK_OFF}
/* clang-format on */

#endif
