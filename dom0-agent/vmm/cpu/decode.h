/* Decodes the moves with which 64-bit code reaches a device: MOV and MOVZX. */
#ifndef ALCOVE_VMM_DECODE_H
#define ALCOVE_VMM_DECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DECODE_MAX_BYTES 15

struct decoded_move {
	uint8_t length;
	uint8_t size; /* of the access: 1, 2, 4 or 8 */
	bool is_write;
	bool has_immediate;
	uint8_t gpr;
	uint8_t gpr_size;
	uint8_t gpr_shift; /* 8 for AH, CH, DH and BH */
	uint64_t immediate;
};

/* Returns false for any other instruction, or one that is longer than the bytes given. */
bool decode_move(const uint8_t *bytes, size_t count, struct decoded_move *move);

/* What a write stores. */
uint64_t decode_stored_value(const struct decoded_move *move, const uint64_t *gprs);

/* All of the register after a read that gave value. */
uint64_t decode_loaded_register(const struct decoded_move *move, const uint64_t *gprs,
				uint64_t value);

#endif
