/* The machine that run-guest gives a test guest. Also read by assembly. */
#ifndef GUESTS_MACHINE_H
#define GUESTS_MACHINE_H

/* The first 8 GiB are mapped one to one, for ring 3 too. */
#define GUEST_PAGE_TABLES 0x10000
#define GUEST_MAPPED_GIB 8
#define GUEST_LOAD_ADDRESS 0x100000
#define GUEST_STACK_TOP 0x90000
#define GUEST_FREE_MEMORY 0x400000
#define GUEST_MEMORY_BYTES 0x2000000

#define PORT_PRINT 0x500     /* a character */
#define PORT_EXIT 0x501	     /* the exit code */
#define PORT_YIELD 0x502     /* the thread moves to another CPU, if it may, and yields */
#define PORT_INTERRUPT 0x503 /* raises that vector on vCPU 0 */
#define PORT_RECALL 0x504    /* another thread recalls the vCPU, once it has been busy a while */
#define PORT_ECHO 0x505	     /* reads as the last value written */
#define PORT_TSC_KHZ 0x506   /* reads as the rate that dom0 measures */
/* Raises that vector unless 0, freezes the zone, and goes on in a copy; before vCPU 1 starts. */
#define PORT_COPY 0x507
#define PORT_DISCARD 0x508 /* gives back the large page at that address */
/* Reads as 1 once a line has come on the runner's input, and 0 at its end. */
#define PORT_AWAIT 0x509
#define PORT_RECALL_NOW 0x50a /* recalls vCPU 0 before the answer, then runs it on */
#define PORT_COUNT 11

/* Served for "mov %eax, (%rdx)" and "mov (%rdx), %eax". The first is PORT_ECHO again. */
#define MMIO_ECHO 0xd0000000
#define MMIO_REFUSED 0xd0001000
/* The first store is made a doorbell that raises its value on vCPU 0. The runner refuses the rest.
 */
#define MMIO_DOORBELL 0xd0002000

#endif
