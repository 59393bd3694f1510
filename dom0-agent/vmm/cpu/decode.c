/* The encodings are in the Intel SDM, volume 2, "Instruction Format". */
#include "vmm/cpu/decode.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"

#define PREFIX_OPERAND_SIZE 0x66
#define REX_W 0x8
#define REX_R 0x4
#define TWO_BYTE_ESCAPE 0x0f
#define MOD_REGISTER 3
#define RM_SIB 4
#define RM_DISPLACEMENT 5

struct form {
	uint16_t opcode;
	uint8_t size; /* 0: the operand size */
	bool is_write;
	bool has_immediate;
	bool widens;
};

static const struct form forms[] = {
	{.opcode = 0x88, .size = 1, .is_write = true},
	{.opcode = 0x89, .is_write = true},
	{.opcode = 0x8a, .size = 1},
	{.opcode = 0x8b},
	{.opcode = 0xc6, .size = 1, .is_write = true, .has_immediate = true},
	{.opcode = 0xc7, .is_write = true, .has_immediate = true},
	{.opcode = 0x0fb6, .size = 1, .widens = true},
	{.opcode = 0x0fb7, .size = 2, .widens = true},
};

/* Reads zeros past the end, so that the length needs checking only once. */
struct cursor {
	const uint8_t *bytes;
	size_t count;
	size_t position;
	uint8_t rex;
	bool is_16bit;
};

static uint8_t next_byte(struct cursor *cursor)
{
	size_t position = cursor->position++;

	return position < cursor->count ? cursor->bytes[position] : 0;
}

/* Segment and address-size prefixes only shape the address, which the exit already gives. */
static uint16_t read_opcode(struct cursor *cursor)
{
	static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67};

	for (;;) {
		uint8_t byte = next_byte(cursor);

		if (memchr(legacy, byte, sizeof(legacy))) {
			cursor->is_16bit |= byte == PREFIX_OPERAND_SIZE;
			cursor->rex = 0;
		} else if ((byte & 0xf0) == 0x40) {
			cursor->rex = byte;
		} else {
			return byte == TWO_BYTE_ESCAPE ? byte << 8 | next_byte(cursor) : byte;
		}
	}
}

static const struct form *find_form(uint16_t opcode)
{
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
		if (forms[i].opcode == opcode)
			return &forms[i];
	return NULL;
}

static void skip_address(struct cursor *cursor, uint8_t modrm)
{
	uint8_t mod = modrm >> 6;
	uint8_t base = (modrm & 7) == RM_SIB ? next_byte(cursor) & 7 : modrm & 7;

	if (mod == 1)
		cursor->position += 1;
	else if (mod == 2 || base == RM_DISPLACEMENT)
		cursor->position += 4;
}

static uint64_t read_immediate(struct cursor *cursor, uint8_t size)
{
	uint32_t value = 0;

	for (int i = 0; i < MIN(size, 4); i++)
		value |= (uint32_t)next_byte(cursor) << (8 * i);
	return (uint64_t)(int64_t)(int32_t)value;
}

static void choose_register(const struct cursor *cursor, uint8_t reg, struct decoded_move *move)
{
	move->gpr = reg | (cursor->rex & REX_R ? 8 : 0);
	if (move->gpr_size == 1 && !cursor->rex && reg >= 4) {
		move->gpr = reg - 4;
		move->gpr_shift = 8;
	}
}

bool decode_move(const uint8_t *bytes, size_t count, struct decoded_move *move)
{
	struct cursor cursor = {.bytes = bytes, .count = MIN(count, DECODE_MAX_BYTES)};
	const struct form *form = find_form(read_opcode(&cursor));
	uint8_t modrm = next_byte(&cursor);
	uint8_t reg = (modrm >> 3) & 7;
	uint8_t operand_size = cursor.is_16bit ? 2 : 4;

	if (!form || modrm >> 6 == MOD_REGISTER || (form->has_immediate && reg))
		return false;
	if (cursor.rex & REX_W)
		operand_size = 8;
	*move = (struct decoded_move){.size = form->size ?: operand_size,
				      .is_write = form->is_write,
				      .has_immediate = form->has_immediate};
	move->gpr_size = form->widens ? operand_size : move->size;
	choose_register(&cursor, reg, move);
	skip_address(&cursor, modrm);
	if (form->has_immediate)
		move->immediate = read_immediate(&cursor, move->size);
	move->length = (uint8_t)cursor.position;
	return cursor.position <= cursor.count;
}

static uint64_t mask_of(uint8_t size)
{
	return size == 8 ? UINT64_MAX : (1ULL << (8 * size)) - 1;
}

uint64_t decode_stored_value(const struct decoded_move *move, const uint64_t *gprs)
{
	uint64_t value = move->has_immediate ? move->immediate : gprs[move->gpr] >> move->gpr_shift;

	return value & mask_of(move->size);
}

uint64_t decode_loaded_register(const struct decoded_move *move, const uint64_t *gprs,
				uint64_t value)
{
	value &= mask_of(move->size);
	/* Only 8-bit and 16-bit results leave the rest of the register alone. */
	if (move->gpr_size >= 4)
		return value;
	return (gprs[move->gpr] & ~(mask_of(move->gpr_size) << move->gpr_shift)) |
	       value << move->gpr_shift;
}
