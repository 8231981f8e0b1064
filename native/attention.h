// What the attention ops share. The plan, from src/tensor/attention/tiles.ts, cuts the queries into tiles of up to 32,
// each with only the keys that it sees.
#pragma once

#include "kernel.h"

enum { MAX_HEAD_SIZE = 256 };

typedef struct {
  int32_t row;
  uint32_t seen_by; // a bit per query of the tile
} Key;

typedef struct {
  int32_t first_query, queries, first_key, keys;
} Tile;

// The ops have these sources: the counter; the tiles; their keys; scratch memory, a row per thread;
// q, f32 [size, heads, queries]; and k and v, f32 or f16 [size · kv heads, keys].
// The settings' number is the soft cap of the scores, or 0 for none.
typedef struct {
  const Tensor *counter, *k, *v;
  const Tile *tiles;
  const Key *keys;
  Panel *scratch;
  const float *q;
  int64_t tile_count, width;
  int size, kv_heads, group;
  float scale, cap;
} Attention;

INLINE Attention read_sources(const Tensor *result, int thread, void *userdata) {
  const Tensor *const *source = result->src, *scratch = source[3], *q = source[4];
  const uintptr_t own = (uintptr_t)scratch->data + thread * scratch->nb[1];
  const int size = q->ne[0], kv_heads = source[5]->ne[0] / size;
  return (Attention){
      .counter = source[0], .k = source[5], .v = source[6], .tiles = source[1]->data, .keys = source[2]->data,
      .scratch = (Panel *)(ceil_div(own, CACHE_LINE) * CACHE_LINE), .q = q->data,
      .tile_count = source[1]->ne[1], .width = size * q->ne[1],
      .size = size, .kv_heads = kv_heads, .group = q->ne[1] / kv_heads,
      .scale = 1 / __builtin_sqrtf(size), .cap = settings_of(userdata).number,
  };
}

INLINE const char *head_of(const Tensor *table, Key key, int first_column) {
  return (const char *)table->data + key.row * table->nb[1] + first_column * table->nb[0];
}

// A score, scale · dot, becomes cap · tanh(score / cap). The derivatives go to `slopes`, if it is given.
INLINE void cap_dots(const Attention *at, Panel *dots, Panel *slopes, int64_t count) {
  const float bound = at->cap / at->scale;
  for (int64_t i = 0; i < count; i++) {
    for (int part = 0; part < PARTS; part++) {
      // tanh |x| = (1 - e) / (1 + e), with e = exp(-2 |x|).
      const Floats x = dots[i].part[part] / bound, e = exponential(-2 * magnitude(x)), t = (1 - e) / (1 + e);
      dots[i].part[part] = choose(x < 0, -t, t) * bound;
      if (slopes) slopes[i].part[part] = fmadd(-t, t, splat(1));
    }
  }
}
