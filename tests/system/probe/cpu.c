#include <cpuid.h>
#include <stdbool.h>
#include <string.h>

#include "probe.h"

enum {
	EAX,
	EBX,
	ECX,
	EDX
};

static bool is_offered(const char *name, unsigned int leaf, int index, int bit)
{
	unsigned int out[4] = {0};

	__get_cpuid_count(leaf, 0, &out[EAX], &out[EBX], &out[ECX], &out[EDX]);
	if (!(out[index] >> bit & 1))
		return false;
	/* First, so that the last line names an instruction that faults. */
	puts(name);
	REQUIRE(fflush(stdout) == 0);
	return true;
}

/* The instruction may use RAX, RCX and RDX, which are zero, and a buffer at RSI. */
#define TRY(name, leaf, index, bit, instruction)                                                   \
	if (is_offered(name, leaf, index, bit))                                                    \
	__asm__ volatile("xor %%eax, %%eax; xor %%ecx, %%ecx; xor %%edx, %%edx; " instruction      \
			 :                                                                         \
			 : "S"(buffer)                                                             \
			 : "rax", "rcx", "rdx", "xmm0", "memory", "cc")

static _Alignas(64) char buffer[16384];

static void try_scalar_sets(void)
{
	TRY("popcnt", 1, ECX, 23, "popcnt %%eax, %%eax");
	TRY("movbe", 1, ECX, 22, "movbe (%%rsi), %%eax");
	TRY("xsave", 1, ECX, 27, "xgetbv; xsave (%%rsi)");
	TRY("rdrand", 1, ECX, 30, "rdrand %%eax");
	TRY("fsgsbase", 7, EBX, 0, "rdfsbase %%rax");
	TRY("bmi1", 7, EBX, 3, "andn %%eax, %%eax, %%eax");
	TRY("bmi2", 7, EBX, 8, "pdep %%eax, %%eax, %%eax");
	TRY("rdseed", 7, EBX, 18, "rdseed %%eax");
	TRY("adx", 7, EBX, 19, "adcx %%eax, %%eax");
	TRY("clflushopt", 7, EBX, 23, "clflushopt (%%rsi)");
	TRY("clwb", 7, EBX, 24, "clwb (%%rsi)");
	TRY("pku", 7, ECX, 4, "rdpkru");
	TRY("rdpid", 7, ECX, 22, "rdpid %%rax");
	TRY("movdiri", 7, ECX, 27, "movdiri %%eax, (%%rsi)");
	TRY("serialize", 7, EDX, 14, "serialize");
	TRY("lzcnt", 0x80000001, ECX, 5, "lzcnt %%eax, %%eax");
	TRY("rdtscp", 0x80000001, EDX, 27, "rdtscp");
}

static void try_vector_sets(void)
{
	TRY("sse3", 1, ECX, 0, "haddps %%xmm0, %%xmm0");
	TRY("pclmul", 1, ECX, 1, "pclmulqdq $0, %%xmm0, %%xmm0");
	TRY("ssse3", 1, ECX, 9, "pshufb %%xmm0, %%xmm0");
	TRY("fma", 1, ECX, 12, "vfmadd132ps %%ymm0, %%ymm0, %%ymm0");
	TRY("sse4.1", 1, ECX, 19, "ptest %%xmm0, %%xmm0");
	TRY("sse4.2", 1, ECX, 20, "pcmpgtq %%xmm0, %%xmm0");
	TRY("aes", 1, ECX, 25, "aesenc %%xmm0, %%xmm0");
	TRY("avx", 1, ECX, 28, "vaddps %%ymm0, %%ymm0, %%ymm0");
	TRY("f16c", 1, ECX, 29, "vcvtph2ps %%xmm0, %%ymm0");
	TRY("avx2", 7, EBX, 5, "vpaddd %%ymm0, %%ymm0, %%ymm0");
	TRY("avx512f", 7, EBX, 16, "vpaddd %%zmm0, %%zmm0, %%zmm0");
	TRY("sha", 7, EBX, 29, "sha1msg1 %%xmm0, %%xmm0");
	TRY("gfni", 7, ECX, 8, "gf2p8mulb %%xmm0, %%xmm0");
	TRY("vaes", 7, ECX, 9, "vaesenc %%ymm0, %%ymm0, %%ymm0");
	TRY("vpclmulqdq", 7, ECX, 10, "vpclmulqdq $0, %%ymm0, %%ymm0, %%ymm0");
	TRY("amx", 7, EDX, 24, "tilerelease");
	TRY("sse4a", 0x80000001, ECX, 6, "extrq %%xmm0, %%xmm0");
}

void probe_instructions(const char *unused)
{
	(void)unused;
	try_scalar_sets();
	try_vector_sets();
}

#define EACH_YMM(text) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr\n"
#define SPINS 3000000

/* For each byte of input, holds the pattern in every AVX register for many ticks. */
void probe_vectors(const char *pattern)
{
	char wanted[16 * 32];
	char found[sizeof(wanted)];

	memset(wanted, *pattern, sizeof(wanted));
	while (getchar() != EOF) {
		unsigned long spins = SPINS;

		__asm__ volatile(
			EACH_YMM("vmovdqu 32*\\n(%1), %%ymm\\n") "1: dec %0; jnz 1b\n" EACH_YMM(
				"vmovdqu %%ymm\\n, 32*\\n(%2)")
			: "+r"(spins)
			: "r"(wanted), "r"(found)
			: "memory", "cc");
		REQUIRE(!memcmp(wanted, found, sizeof(wanted)));
	}
}
