// AVX2 with FMA and F16C. vector.h says what each of these is.
#pragma once

#include <immintrin.h>

// Holds a value in a register. The compiler would regroup a running sum and spill it, or load an operand twice.
#define KEEP(vector) __asm__ volatile("" : "+x"(vector))

INLINE Floats fmadd(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Ints larger_ints(Ints a, Ints b) { return (Ints)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE Floats load_f16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
INLINE Floats load_bf16(const void *from) { return (Floats)((Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16); }

enum { F32_ROWS = 6, F32_PANELS = 1 };
enum { TILE_ROWS = 2, LEAST_ROWS = 1, TILE_VECTORS = 4, WEIGHT_ZERO = 128, ROW_WORDS = 2 * STEPS };

// The integer multiplier is the bottleneck, so Winograd's identity halves its work, exactly:
//   w0 a0 + w1 a1 = (w0 + a1)(w1 + a0) - w0 w1 - a0 a1
// A step's a0 to a3 are stored in 16 bits each, as the words (a1, a3) and (a0, a2).

INLINE Ints dot_pairs(Ints a, Ints b) { return (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
INLINE Ints add_pairs(Ints a, Ints b) { return (Ints)_mm256_add_epi16((__m256i)a, (__m256i)b); }
INLINE Ints to_pair(Ints low, Ints high) { return (Ints)(((Bits)low & 0xFFFF) | (Bits)high << 16); }

INLINE Ints store_rows(int32_t words[ROW_WORDS][PANEL], int lane, const Ints q[BLOCK]) {
  Ints excess = {0};
  UNROLL for (int step = 0; step < STEPS; step++, q += 4) {
    const Ints odd = to_pair(q[1], q[3]), even = to_pair(q[0], q[2]);
    store(words[2 * step] + lane, (Floats)odd);
    store(words[2 * step + 1] + lane, (Floats)even);
    excess += dot_pairs(odd, even) + dot_pairs(add_pairs(odd, even), splat_int(WEIGHT_ZERO * 0x10001));
  }
  return excess;
}

typedef struct {
  Ints even[STEPS][STRIP_VECTORS], odd[STEPS][STRIP_VECTORS], excess[STRIP_VECTORS];
} Weights;

INLINE void prepare(Weights *w, const int32_t words[STEPS][STRIP]) {
  UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
    Ints excess = {0};
    UNROLL for (int step = 0; step < STEPS; step++) {
      const Ints bytes = (Ints)load(words[step] + v * LANES);
      const Ints even = bytes & 0x00FF00FF, odd = (Ints)_mm256_srli_epi16((__m256i)bytes, 8);
      excess += dot_pairs(even, odd);
      KEEP(excess);
      w->even[step][v] = even;
      w->odd[step][v] = odd;
    }
    w->excess[v] = excess;
  }
  __asm__ volatile("" : : "r"(w) : "memory"); // or the compiler would make a second copy on the stack
}

INLINE void add_dots(Ints sums[TILE_ROWS][TILE_VECTORS], const Weights *w, int first_vector,
                     const int32_t x[ROW_WORDS][PANEL], int first_row, const int rows) {
  UNROLL for (int r = 0; r < rows; r++)
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] -= w->excess[first_vector + v];
  UNROLL for (int step = 0; step < STEPS; step++) {
    Ints a[TILE_ROWS][2];
    UNROLL for (int r = 0; r < rows; r++)
      UNROLL for (int i = 0; i < 2; i++) a[r][i] = splat_int(x[2 * step + i][first_row + r]);
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
      Ints even = w->even[step][first_vector + v], odd = w->odd[step][first_vector + v];
      KEEP(even);
      KEEP(odd);
      UNROLL for (int r = 0; r < rows; r++) {
        sums[r][v] += dot_pairs(add_pairs(even, a[r][0]), add_pairs(odd, a[r][1]));
        KEEP(sums[r][v]);
      }
    }
  }
}
