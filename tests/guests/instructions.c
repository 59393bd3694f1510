/* Instructions that would reach past the zone fault, or do nothing. */
#include "runtime/guest.h"

#include <alcove/hypercall.h>

#define PLAIN(instruction) EXCEPTION_OF(instruction, 0, 0, 0)
#define ON_MEMORY(instruction) EXCEPTION_OF(instruction, GUEST_FREE_MEMORY, 0, 0)

static int64_t hypercall(uint64_t number)
{
	if (is_intel())
		__asm__ volatile("vmcall"
				 : "+a"(number)
				 : "D"(GUEST_FREE_MEMORY), "S"(64)
				 : "memory");
	else
		__asm__ volatile("vmmcall"
				 : "+a"(number)
				 : "D"(GUEST_FREE_MEMORY), "S"(64)
				 : "memory");
	return (int64_t)number;
}

void guest_main(void)
{
	for (uint64_t call = ALCOVE_CALL_HOST_INFO; call <= ALCOVE_CALL_ZONE_SHED; call++)
		CHECK(hypercall(call) == ALCOVE_ERR_DENIED);
	CHECK(hypercall(9) == ALCOVE_ERR_NO_CALL);
	CHECK(*word_at(GUEST_FREE_MEMORY) == 0);

	CHECK(ON_MEMORY("vmrun %%rax") == VECTOR_UD);
	CHECK(ON_MEMORY("vmload %%rax") == VECTOR_UD);
	CHECK(ON_MEMORY("vmsave %%rax") == VECTOR_UD);
	CHECK(PLAIN("clgi") == VECTOR_UD);
	CHECK(PLAIN("stgi") == VECTOR_UD);
	CHECK(PLAIN("invlpga") == VECTOR_UD);
	CHECK(PLAIN("vmread %%rax, %%rcx") == VECTOR_UD);
	CHECK(PLAIN("vmlaunch") == VECTOR_UD);
	CHECK(ON_MEMORY("invept (%%rax), %%rcx") == VECTOR_UD);
	CHECK(PLAIN("vmxoff") == VECTOR_UD);
	CHECK(PLAIN("vmresume") == VECTOR_UD);
	CHECK(ON_MEMORY("monitor") == VECTOR_UD);
	CHECK(PLAIN("mwait") == VECTOR_UD);
	CHECK(PLAIN("rdpmc") == VECTOR_GP);
	CHECK(PLAIN("wbinvd") == NO_EXCEPTION);
	CHECK(PLAIN("invd") == NO_EXCEPTION);
}
