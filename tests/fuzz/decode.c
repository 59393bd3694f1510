/* The input is an instruction. Zydis, a whole disassembler, must agree on what it does. */
#include "vmm/cpu/decode.h"

#include <Zydis/Zydis.h>

#include "fuzz.h"

static uint64_t low_bits(uint64_t value, unsigned int count)
{
	return count == 64 ? value : value % (1ULL << count);
}

static void check_register(const struct decoded_move *move, const ZydisDecodedOperand *operand)
{
	ZydisRegister name = operand->reg.value;
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	unsigned int shift = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH ? 8 : 0;
	const uint64_t before = 0x8182838485868788, loaded = 0xf1f2f3f4f5f6f7f8;
	uint64_t gprs[16] = {0};

	REQUIRE(operand->type == ZYDIS_OPERAND_TYPE_REGISTER);
	REQUIRE(move->gpr == whole - ZYDIS_REGISTER_RAX);
	gprs[move->gpr] = before;
	if (move->is_write) {
		REQUIRE(decode_stored_value(move, gprs) ==
			low_bits(before >> shift, operand->size));
		return;
	}
	uint64_t expected = operand->size < 32 ? before : 0;
	uint64_t value = low_bits(loaded, 8 * move->size);

	memcpy((char *)&expected + shift / 8, &value, operand->size / 8);
	REQUIRE(decode_loaded_register(move, gprs, loaded) == expected);
}

FUZZ(input)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction instruction;
	struct decoded_move move;
	ZydisDecoder decoder;

	if (!decode_move(input->bytes, input->length, &move))
		return;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	REQUIRE(ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, input->bytes, input->length,
						    &instruction, operands)));
	REQUIRE(instruction.mnemonic == ZYDIS_MNEMONIC_MOV ||
		instruction.mnemonic == ZYDIS_MNEMONIC_MOVZX);
	REQUIRE(instruction.length == move.length);

	const ZydisDecodedOperand *memory = &operands[!move.is_write];
	const ZydisDecodedOperand *other = &operands[move.is_write];

	REQUIRE(memory->type == ZYDIS_OPERAND_TYPE_MEMORY && memory->size == 8 * move.size);
	if (other->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		REQUIRE(decode_stored_value(&move, NULL) ==
			low_bits(other->imm.value.u, memory->size));
	else
		check_register(&move, other);
}
