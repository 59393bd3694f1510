/* What the compiler's stack protector calls for. */
#include "base/log.h"
#include "machine/image.h"
#include "machine/machine.h"

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the compiler chose these names */
uint64_t __stack_chk_guard;
_Noreturn void __stack_chk_fail(void);

void __stack_chk_fail(void)
{
	panic("a buffer on the stack was overrun, before %lx",
	      (uint64_t)__builtin_return_address(0));
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

__attribute__((no_stack_protector)) void canary_init(void)
{
	uint64_t random = 0;

	if (cpuid_read(1, 0).ecx & BIT(30))
		__asm__ volatile("rdrand %0" : "=r"(random) : : "cc");
	__stack_chk_guard = random ^ tsc_read();
}
