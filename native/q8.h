// The operands of the 8-bit product. Both come in blocks of 32 inputs, with a scale for each.
#pragma once

#include "kernel.h"

// Two blocks of a strip of outputs. Pairs run along the inputs, strip after strip.
typedef struct {
  int32_t words[2][STEPS][STRIP];
  uint32_t scales[STRIP]; // in bf16: the first block's in the low half, and the second's in the high half
} WeightPair;

INLINE Bits scale_bits(Bits both, int second) { return second ? both & 0xFFFF0000 : both << 16; }

// 32 inputs of 16 slots. Blocks run along the inputs, panel after panel.
// An integer sum starts at `start`, so that its bits end as the float ROUNDER + sum. `shift` is -ROUNDER · scale.
typedef struct {
  int32_t words[ROW_WORDS][PANEL], start[PANEL];
  float scale[PANEL], shift[PANEL];
} RowBlock;

// A slot holds a row, or what rounding left of the row in the slot before it, or nothing. The two slots of a row are
// in one panel. With no list of slots, each row has one.
enum { REMAINDER = -1, EMPTY = -2 };
