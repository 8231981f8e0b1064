// Attention while decoding: a tile is one query, and a lane is a coordinate. This waits for memory, so it reads each
// key's heads side by side, as they are stored. A few queries go through their keys in step, so that a prefix that they
// share is read from memory once.

#include "attention.h"

// As in src/tensor/attention/decoding.ts.
enum { QUERIES_IN_STEP = 8, KEYS_AT_ONCE = 4 };

typedef const char *Heads[KEYS_AT_ONCE];

// Past the last key the last stands in, with a weight of 0.
INLINE void find_keys(Heads heads, const Attention *at, const Tensor *table, Tile tile, int first, int spacing,
                      int column) {
  UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++)
    heads[i] = head_of(table, at->keys[tile.first_key + min(first + i * spacing, tile.keys - 1)], column);
}

INLINE void dot_four(float *dots, int64_t stride, const float *q, const Heads rows, int at, int size, const int heads,
                     const Type type) {
  Panel sums[2][KEYS_AT_ONCE];
  UNROLL for (int part = 0; part < PARTS; part++) {
    Floats own[2][KEYS_AT_ONCE] = {0};
    for (int d = part * LANES; d < size; d += PANEL) {
      UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) {
        const Floats key = load_some(rows[i], at + d, size - d, type);
        UNROLL for (int h = 0; h < heads; h++)
          own[h][i] = fmadd(key, load_some(q, h * size + d, size - d, F32), own[h][i]);
      }
    }
    UNROLL for (int h = 0; h < heads; h++)
      UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) sums[h][i].part[part] = own[h][i];
  }
  UNROLL for (int h = 0; h < heads; h++)
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) dots[h * stride + i] = sum_lanes(sums[h][i]);
}

INLINE void mix_four(const float *weights, int64_t stride, float *output, const Heads rows, int at, int size,
                     const int heads, const Type type) {
  Floats factors[2][KEYS_AT_ONCE];
  UNROLL for (int h = 0; h < heads; h++)
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) factors[h][i] = splat(weights[h * stride + i]);
  for (int d = 0; d < size; d += LANES) {
    Floats values[KEYS_AT_ONCE];
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) values[i] = load_some(rows[i], at + d, size - d, type);
    UNROLL for (int h = 0; h < heads; h++) {
      Floats sum = load_some(output, h * size + d, size - d, F32);
      UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) sum = fmadd(values[i], factors[h][i], sum);
      store_some(output + h * size + d, sum, size - d);
    }
  }
}

static void softmax_row(const Attention *at, Panel *dots, int count) {
  const int panels = ceil_div(count, PANEL);
  float *row = (float *)dots, peak = -__FLT_MAX__;
  if (at->cap) cap_dots(at, dots, NULL, panels);
  for (int i = count; i < panels * PANEL; i++) row[i] = -__builtin_inff();
  Floats peaks = splat(peak);
  for (int i = 0; i < panels * PANEL; i += LANES) peaks = larger(peaks, load(row + i));
  for (int lane = 0; lane < LANES; lane++) peak = peaks[lane] > peak ? peaks[lane] : peak;
  Panel totals = {0};
  for (int i = 0; i < panels; i++)
    UNROLL for (int part = 0; part < PARTS; part++)
      totals.part[part] += dots[i].part[part] = exponential((dots[i].part[part] - peak) * at->scale);
  const float inverse = 1 / sum_lanes(totals);
  for (int i = 0; i < panels * PANEL; i += LANES) store(row + i, load(row + i) * inverse);
}

// Some queries, and some of their key heads.
typedef struct {
  const Tile *tiles;
  int queries, first_kv_head, kv_heads, most_keys;
  int64_t stride; // of the weights of one head
} Share;

// The pass over the keys that finds the dots, or with `mixing` the pass over the values.
INLINE void walk(const Attention *at, Share s, float *output, const int mixing, const Type type) {
  const Tensor *table = mixing ? at->v : at->k;
  const int size = at->size, group = at->group, column = s.first_kv_head * size;
  for (int first = 0; first < s.most_keys; first += KEYS_AT_ONCE) {
    for (int query = 0; query < s.queries; query++) {
      const Tile tile = s.tiles[query];
      if (first >= tile.keys) continue;
      const int64_t start = tile.first_query * at->width + group * column;
      float *p = (float *)at->scratch + (int64_t)query * s.kv_heads * group * s.stride + first;
      Heads rows, upcoming;
      find_keys(rows, at, table, tile, first, 1, column);
      // Every second key of the next eight, so that memory comes in streams that are pages apart.
      find_keys(upcoming, at, table, tile, first / 8 * 8 + 8 + first / KEYS_AT_ONCE % 2, 2, column);
      for (int kv = 0; kv < s.kv_heads; kv++) {
        for (size_t bytes = size * table->nb[0], line = kv * bytes; line < (kv + 1) * bytes; line += CACHE_LINE)
          UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) fetch(upcoming[i] + line, 1);
        for (int64_t h = kv * group, end = h + group; h < end; h += 2) {
          UNROLL for (int heads = 1; heads <= 2; heads++) {
            if (heads != min(2, end - h)) continue;
            float *four = p + h * s.stride;
            if (mixing) mix_four(four, s.stride, output + start + h * size, rows, kv * size, size, heads, type);
            else dot_four(four, s.stride, at->q + start + h * size, rows, kv * size, size, heads, type);
          }
        }
      }
    }
  }
}

INLINE void attend_share(const Attention *at, Share s, float *output, const Type type) {
  const int heads = s.kv_heads * at->group;
  walk(at, s, output, 0, type);
  for (int64_t query = 0; query < s.queries; query++) {
    const int64_t start = s.tiles[query].first_query * at->width + s.first_kv_head * at->group * at->size;
    memset(output + start, 0, heads * at->size * sizeof(float));
    for (int h = 0; h < heads; h++)
      softmax_row(at, at->scratch + (query * heads + h) * s.stride / PANEL, s.tiles[query].keys);
  }
  walk(at, s, output, 1, type);
}

// Result: f32 [size · heads, queries]. A query's heads are divided only as far as the threads need.
OP(attend_alone) {
  const Attention at = read_sources(result, thread, userdata);
  const int64_t runs = min(at.tile_count, ceil_div(at.tile_count, QUERIES_IN_STEP * threads) * threads);
  const int64_t parts = min(at.kv_heads, ceil_div(threads, runs)), work = runs * parts;
  for (int64_t item; (item = take_item(at.counter, work, threads)) < work;) {
    const int64_t run = item / parts, part = item % parts, first = at.tile_count * run / runs;
    Share s = {.tiles = at.tiles + first, .queries = at.tile_count * (run + 1) / runs - first};
    s.first_kv_head = at.kv_heads * part / parts;
    s.kv_heads = at.kv_heads * (part + 1) / parts - s.first_kv_head;
    for (int i = 0; i < s.queries; i++) s.most_keys = s.tiles[i].keys > s.most_keys ? s.tiles[i].keys : s.most_keys;
    s.stride = ceil_div(s.most_keys, PANEL) * PANEL;
    if (at.k->nb[0] == 2) attend_share(&at, s, result->data, F16);
    else attend_share(&at, s, result->data, F32);
  }
}
