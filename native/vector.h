// Vectors of the processor's own width. Sums across lanes always go through a panel of 16, and no operation is
// approximate or regrouped, so every instruction set gives the same bits.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
// Clang would unroll by a given count before it inlines, when it does not yet know the bounds.
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

#define FOUR_LANES(f, d, i) f(i, d), f((i + 1), d), f((i + 2), d), f((i + 3), d)
#if defined(AVX512)
#define LANES 16
#define STRIP 48
#define RUN_BLOCKS 18
#define EACH_LANE(f, d) FOUR_LANES(f, d, 0), FOUR_LANES(f, d, 4), FOUR_LANES(f, d, 8), FOUR_LANES(f, d, 12)
#elif defined(AVX2)
#define LANES 8
#define STRIP 32
#define RUN_BLOCKS 8
#define EACH_LANE(f, d) FOUR_LANES(f, d, 0), FOUR_LANES(f, d, 4)
#else
#define LANES 4
#define STRIP 32
#define RUN_BLOCKS 16
#define EACH_LANE(f, d) FOUR_LANES(f, d, 0)
#endif

enum { CACHE_LINE = 64, PANEL = 16, PARTS = PANEL / LANES };
// An 8-bit product sums blocks of 32 inputs, in 8 steps of a word of 4 bytes, for a strip of outputs. A run of a
// strip's blocks stays in the first-level cache.
enum { BLOCK = 32, STEPS = BLOCK / 4, STRIP_VECTORS = STRIP / LANES, STRIP_PANELS = STRIP / PANEL };

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

// 16 floats side by side.
typedef union {
  _Alignas(CACHE_LINE) float lane[PANEL];
  Floats part[PARTS];
} Panel;

#define SAME(i, x) x
INLINE Floats splat(float x) { return (Floats){EACH_LANE(SAME, x)}; }
INLINE Ints splat_int(int32_t x) { return (Ints){EACH_LANE(SAME, x)}; }

INLINE Floats load(const void *from) {
  Floats v;
  memcpy(&v, from, sizeof v);
  return v;
}
INLINE void store(void *to, Floats v) { memcpy(to, &v, sizeof v); }

// Each lane of the mask is all ones, for `yes`, or all zeros.
INLINE Floats choose(Ints mask, Floats yes, Floats no) { return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no)); }

// The low bytes of four integers, as one word.
INLINE Ints to_word(const Ints q[4]) {
  return (Ints)(((Bits)q[0] & 255) | ((Bits)q[1] & 255) << 8 | ((Bits)q[2] & 255) << 16 | (Bits)q[3] << 24);
}

// What an instruction set's header defines:
//   fmadd, larger, larger_ints, load_f16 and load_bf16. The larger of a number and NaN may be either.
//   F32_ROWS and F32_PANELS: the tile of an f32 product.
//   TILE_ROWS, LEAST_ROWS and TILE_VECTORS: the tile of an 8-bit product, and its height at the edge.
//   WEIGHT_ZERO: what is added to a weight's byte.
//   store_rows: writes a block of a vector of rows into ROW_WORDS words each, and gives what add_dots adds too much.
//   Weights and prepare: a block of a strip, in the form that add_dots wants.
//   add_dots: adds a block's integer products to a tile.
#if defined(AVX512)
#include "avx512.h"
#elif defined(AVX2)
#include "avx2.h"
#else
#include "neon.h"
#endif

#ifdef __clang__
#define SHUFFLE(a, b, f, d) __builtin_shufflevector(a, b, EACH_LANE(f, (d % LANES)))
#else
#define SHUFFLE(a, b, f, d) __builtin_shuffle(a, b, (Ints){EACH_LANE(f, (d % LANES))})
#endif
#define PARTNER(i, d) (i ^ d)
#define LOWER(i, d) (i & d ? LANES + i - d : i)
#define UPPER(i, d) (i & d ? LANES + i : i + d)

// Exchanges the corners of each square of 2d by 2d.
#define EXCHANGE(v, d)                              \
  UNROLL for (int i = 0; i + d < LANES; i++) {      \
    if (i & d) continue;                            \
    const Floats a = v[i], b = v[i + d];            \
    v[i] = SHUFFLE(a, b, LOWER, d);                 \
    v[i + d] = SHUFFLE(a, b, UPPER, d);             \
  }

INLINE void transpose(Floats v[LANES]) {
  EXCHANGE(v, 8) EXCHANGE(v, 4) EXCHANGE(v, 2) EXCHANGE(v, 1)
}

// Adds lanes that are 8 apart, then 4, 2 and 1.
INLINE float sum_lanes(Panel panel) {
  UNROLL for (int distance = PARTS / 2; distance > 0; distance /= 2)
    UNROLL for (int part = 0; part < distance; part++) panel.part[part] += panel.part[part + distance];
  Floats v = panel.part[0];
  if (LANES > 8) v += SHUFFLE(v, v, PARTNER, 8);
  if (LANES > 4) v += SHUFFLE(v, v, PARTNER, 4);
  v += SHUFFLE(v, v, PARTNER, 2);
  return v[0] + v[1];
}

// Adding 1.5 · 2²³ to a smaller number rounds it to an integer, which is then in the low bits.
#define ROUNDER 12582912.0f
enum { ROUNDER_BITS = 0x4B400000 };

INLINE Floats magnitude(Floats x) { return (Floats)((Ints)x & INT32_MAX); }

// e^x for x <= 0, within about one rounding: 2^n e^r, with |r| <= ln 2 / 2 and e^r by its series.
// It keeps NaN, and is exactly 0 below -40: such weights are lost in rounding, and slow denormals would follow.
INLINE Floats exponential(Floats x) {
  const Floats rounded = fmadd(x, splat(1.44269504f), splat(ROUNDER)), n = rounded - ROUNDER;
  // ln 2 comes in two parts, the first exact when multiplied.
  const Floats r = fmadd(n, splat(-1.42860677e-6f), fmadd(n, splat(-0.693145752f), x));
  static const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1, 1};
  Floats series = splat(1.0f / 5040);
  UNROLL for (int i = 0; i < 7; i++) series = fmadd(series, r, splat(terms[i]));
  const Floats power = (Floats)(((Bits)rounded + 127) << 23);
  return choose(x < -40, splat(0), series * power);
}
