/* What the benchmarks' own programs print: a count of operations, and the seconds that they took.
 */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdio.h>

#include "base/clock.h"

static inline uint64_t measure_now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

static inline void measure_report(uint64_t operations, uint64_t nanoseconds)
{
	printf("%lu %.9f\n", operations, (double)nanoseconds / NS_PER_SECOND);
}

/* For a set time, so that the same run suits an emulator and a real CPU. A step counts its own. */
static inline void measure_repeated(unsigned int (*step)(void), uint64_t least_ns)
{
	uint64_t start_ns = measure_now_ns(), operations = 0, elapsed_ns;

	do
		operations += step();
	while ((elapsed_ns = measure_now_ns() - start_ns) < least_ns);
	measure_report(operations, elapsed_ns);
}

#endif
