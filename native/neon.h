// Arm's NEON with sdot, or with smmla where I8MM is defined. vector.h says what each of these is.
#pragma once

#include <arm_neon.h>

INLINE Floats fmadd(Floats a, Floats b, Floats c) {
  return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
INLINE Floats larger(Floats a, Floats b) { return (Floats)vmaxq_f32((float32x4_t)a, (float32x4_t)b); }
INLINE Ints larger_ints(Ints a, Ints b) { return (Ints)vmaxq_s32((int32x4_t)a, (int32x4_t)b); }
INLINE Floats load_f16(const void *from) { return (Floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))); }
INLINE Floats load_bf16(const void *from) { return (Floats)vshll_n_u16(vld1_u16(from), 16); }

enum { F32_ROWS = 6, F32_PANELS = 1 };
enum { TILE_ROWS = 4, TILE_VECTORS = 4, WEIGHT_ZERO = 0, ROW_WORDS = STEPS };

#ifndef I8MM
enum { LEAST_ROWS = 1 };

INLINE Ints store_rows(int32_t words[ROW_WORDS][PANEL], int lane, const Ints q[BLOCK]) {
  UNROLL for (int step = 0; step < STEPS; step++) store(words[step] + lane, (Floats)to_word(q + 4 * step));
  return splat_int(0);
}

typedef struct {
  const int32_t (*words)[STRIP];
} Weights;

INLINE void prepare(Weights *w, const int32_t words[STEPS][STRIP]) { w->words = words; }

#define DOT_ROW(r) sums[r][v] = (Ints)vdotq_laneq_s32((int32x4_t)sums[r][v], weights, words, r)

INLINE void add_dots(Ints sums[TILE_ROWS][TILE_VECTORS], const Weights *w, int first_vector,
                     const int32_t x[ROW_WORDS][PANEL], int first_row, const int rows) {
  UNROLL for (int step = 0; step < STEPS; step++) {
    const int32_t *own = x[step] + first_row;
    const int8x16_t words = (int8x16_t)(rows == 1 ? vld1q_dup_s32(own) : vld1q_s32(own));
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
      const int8x16_t weights = (int8x16_t)vld1q_s32(w->words[step] + (first_vector + v) * LANES);
      DOT_ROW(0);
      if (rows > 1) DOT_ROW(1);
      if (rows > 2) DOT_ROW(2), DOT_ROW(3);
    }
  }
}

#else
// smmla multiplies two rows by two columns over 8 bytes, so the words of two steps lie side by side.
enum { LEAST_ROWS = 2 };

INLINE Ints store_rows(int32_t words[ROW_WORDS][PANEL], int lane, const Ints q[BLOCK]) {
  UNROLL for (int step = 0; step < STEPS; step += 2) {
    const int32x4x2_t both = {{(int32x4_t)to_word(q + 4 * step), (int32x4_t)to_word(q + 4 * step + 4)}};
    vst2q_s32((int32_t *)words + step * PANEL + 2 * lane, both);
  }
  return splat_int(0);
}

typedef struct {
  int8x16_t pairs[STEPS / 2][STRIP_VECTORS][2];
} Weights;

INLINE void prepare(Weights *w, const int32_t words[STEPS][STRIP]) {
  UNROLL for (int step = 0; step < STEPS; step += 2) {
    UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
      const int32x4_t first = vld1q_s32(words[step] + v * LANES), second = vld1q_s32(words[step + 1] + v * LANES);
      w->pairs[step / 2][v][0] = (int8x16_t)vzip1q_s32(first, second);
      w->pairs[step / 2][v][1] = (int8x16_t)vzip2q_s32(first, second);
    }
  }
}

// Turns two rows of four columns into two squares of two rows by two columns, or back.
INLINE void regroup(Ints sums[TILE_ROWS][TILE_VECTORS], const int rows) {
  UNROLL for (int r = 0; r < rows; r += 2) {
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
      const int64x2_t a = (int64x2_t)sums[r][v], b = (int64x2_t)sums[r + 1][v];
      sums[r][v] = (Ints)vzip1q_s64(a, b);
      sums[r + 1][v] = (Ints)vzip2q_s64(a, b);
    }
  }
}

INLINE void add_dots(Ints sums[TILE_ROWS][TILE_VECTORS], const Weights *w, int first_vector,
                     const int32_t x[ROW_WORDS][PANEL], int first_row, const int rows) {
  regroup(sums, rows);
  UNROLL for (int step = 0; step < STEPS; step += 2) {
    UNROLL for (int r = 0; r < rows; r += 2) {
      const int8x16_t two_rows = (int8x16_t)vld1q_s32((const int32_t *)x + step * PANEL + 2 * (first_row + r));
      UNROLL for (int v = 0; v < TILE_VECTORS; v++)
        UNROLL for (int half = 0; half < 2; half++)
          sums[r + half][v] =
              (Ints)vmmlaq_s32((int32x4_t)sums[r + half][v], two_rows, w->pairs[step / 2][first_vector + v][half]);
    }
  }
  regroup(sums, rows);
}
#endif
