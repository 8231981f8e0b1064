// AVX-512 with VNNI. vector.h says what each of these is.
#pragma once

#ifndef EMULATED
#include <immintrin.h>
#endif

INLINE Floats fmadd(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Ints larger_ints(Ints a, Ints b) { return (Ints)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE Floats load_f16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
INLINE Floats load_bf16(const void *from) {
  return (Floats)((Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}

enum { F32_ROWS = 8, F32_PANELS = 3 };
// vpdpbusd wants one side unsigned.
enum { TILE_ROWS = 4, LEAST_ROWS = 1, TILE_VECTORS = 3, WEIGHT_ZERO = 128, ROW_WORDS = STEPS };

INLINE Ints dot_words(Ints sum, Ints unsigned_bytes, Ints signed_bytes) {
#if defined(EMULATED) || defined(__clang__)
  return (Ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
#else
  // With the intrinsic, GCC copies each sum to another register and back.
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sum;
#endif
}

INLINE Ints store_rows(int32_t words[ROW_WORDS][PANEL], int lane, const Ints q[BLOCK]) {
  Ints excess = {0};
  UNROLL for (int step = 0; step < STEPS; step++) {
    const Ints word = to_word(q + 4 * step);
    store(words[step] + lane, (Floats)word);
    excess = dot_words(excess, splat_int((int32_t)0x80808080), word);
  }
  return excess;
}

typedef struct {
  const int32_t (*words)[STRIP];
} Weights;

INLINE void prepare(Weights *w, const int32_t words[STEPS][STRIP]) { w->words = words; }

INLINE void add_dots(Ints sums[TILE_ROWS][TILE_VECTORS], const Weights *w, int first_vector,
                     const int32_t x[ROW_WORDS][PANEL], int first_row, const int rows) {
  UNROLL for (int step = 0; step < STEPS; step++) {
    Ints weights[TILE_VECTORS];
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) weights[v] = (Ints)load(w->words[step] + (first_vector + v) * LANES);
    UNROLL for (int r = 0; r < rows; r++)
      UNROLL for (int v = 0; v < TILE_VECTORS; v++)
        sums[r][v] = dot_words(sums[r][v], weights[v], splat_int(x[step][first_row + r]));
  }
}
