// Attention on a token tree, and its gradient. A lane is a query. Sums run over a query's own keys in their order, and
// the others add exact zeros, so with finite values a result does not depend on which queries share its tile.

#include "attention.h"

// Keys are widened a run at a time, which stays in the first-level cache.
enum { RUN = 24, KEYS_AHEAD = 8 };

static void widen_run(float *run, const Tensor *table, const Key *keys, int count, int left, int column, int size) {
  for (int i = 0; i < count; i++, run += size) {
    const char *head = head_of(table, keys[i], column), *later = head_of(table, keys[min(i + KEYS_AHEAD, left - 1)], column);
    for (size_t at = 0; at < size * table->nb[0]; at += CACHE_LINE) __builtin_prefetch(later + at);
    if (table->nb[0] == 2)
      for (int d = 0; d < size; d += LANES) store_some(run + d, load_some(head, d, size - d, F16), size - d);
    else
      for (int d = 0; d < size; d += LANES) store_some(run + d, load_some(head, d, size - d, F32), size - d);
  }
}

// For each of `heads`: dots[head][key] = Σ_d vectors[head][d] table(d, key).
static void dot_keys(Panel *dots, Panel *vectors, int heads, const Tensor *table, const Key *keys, int count, int column,
                     int size) {
  _Alignas(CACHE_LINE) float run[RUN * MAX_HEAD_SIZE];
  for (int first = 0; first < count; first += RUN) {
    const int length = min(RUN, count - first);
    widen_run(run, table, keys + first, length, count - first, column, size);
    panel_product((Runs){dots + first, count}, (Runs){vectors, size}, heads, (Strided){run, 1, size}, size, length, 0);
  }
}

// For each of `heads`: sums[head][d] = Σ_key weights[head][key] table(d, key).
static void mix_keys(Panel *sums, Panel *weights, int heads, const Tensor *table, const Key *keys, int count, int column,
                     int size) {
  _Alignas(CACHE_LINE) float run[2 * RUN * MAX_HEAD_SIZE];
  for (int first = 0; first < count; first += 2 * RUN) {
    const int length = min(2 * RUN, count - first);
    widen_run(run, table, keys + first, length, count - first, column, size);
    panel_product((Runs){sums, size}, (Runs){weights + first, count}, heads, (Strided){run, size, 1}, length, size, first);
  }
}

// Turns dot products into weights, in place, and returns what makes probabilities of them.
static Panel weigh_lanes(Panel *dots, const Attention *at, Tile tile) {
  const Key *keys = at->keys + tile.first_key;
  const int32_t everyone = (1 << tile.queries) - 1;
  const float scale = at->scale;
  Panel inverse;
  for (int part = 0; part < PARTS; part++) {
#define OWN_BIT(lane, first) 1 << lane << first
    const Ints own_bit = {EACH_LANE(OWN_BIT, part * LANES)};
    // Two peaks take turns, since each waits for its last value.
    Floats peak = splat(-__FLT_MAX__), other = peak, total = splat(__FLT_MIN__);
    for (int i = 0; i < tile.keys; i++) {
      Floats dot = dots[i].part[part];
      if (keys[i].seen_by != everyone)
        dots[i].part[part] = dot = choose((own_bit & keys[i].seen_by) != 0, dot, splat(-__builtin_inff()));
      const Floats raised = larger(other, dot);
      other = peak, peak = raised;
    }
    peak = larger(peak, other);
    for (int i = 0; i < tile.keys; i++) total += dots[i].part[part] = exponential((dots[i].part[part] - peak) * scale);
    inverse.part[part] = 1 / total;
  }
  return inverse;
}

INLINE void scale_lanes(Panel *panels, int count, Panel factors) {
  for (int i = 0; i < count; i++)
    UNROLL for (int part = 0; part < PARTS; part++) panels[i].part[part] *= factors.part[part];
}

// The heads that share a key head go together, so that its keys are widened once.
static void attend_tile(const Attention *at, Tile tile, int kv_head, float *output) {
  const int columns = at->group * at->size;
  const int64_t start = tile.first_query * at->width + kv_head * columns;
  const Key *keys = at->keys + tile.first_key;
  Panel *vectors = at->scratch, *p = vectors + columns, inverses[at->group];
  pack_panels(vectors, (Strided){at->q + start, 1, at->width}, columns, tile.queries);
  for (int query = 0; query < tile.queries; query++) fetch(output + start + query * at->width, columns * sizeof(float));
  dot_keys(p, vectors, at->group, at->k, keys, tile.keys, kv_head * at->size, at->size);
  if (at->cap) cap_dots(at, p, NULL, (int64_t)at->group * tile.keys);
  for (int64_t h = 0; h < at->group; h++) inverses[h] = weigh_lanes(p + h * tile.keys, at, tile);
  mix_keys(vectors, p, at->group, at->v, keys, tile.keys, kv_head * at->size, at->size);
  for (int h = 0; h < at->group; h++) scale_lanes(vectors + h * at->size, at->size, inverses[h]);
  unpack_panels(output + start, at->width, vectors, columns, tile.queries);
}

// Result: f32 [size · heads, queries]. A thread takes a few tiles in a row, since they mostly share their keys.
OP(attend) {
  const Attention at = read_sources(result, thread, userdata);
  const int64_t together = min(8, ceil_div(at.tile_count * at.kv_heads, 16 * threads));
  const int64_t runs = ceil_div(at.tile_count, together), work = runs * at.kv_heads;
  for (int64_t item; (item = take_item(at.counter, work, threads)) < work;)
    for (int64_t first = item % runs * together, i = first; i < min(first + together, at.tile_count); i++)
      attend_tile(&at, at.tiles[i], item / runs, result->data);
}

// ---- The gradient ----

// dL/d(dot) = scale · p (dL/dp - Σ_key p dL/dp), in place of dL/dp.
static void softmax_back(Panel *slopes, const Panel *p, int count, float scale) {
  for (int part = 0; part < PARTS; part++) {
    Floats mean = splat(0);
    for (int i = 0; i < count; i++) mean = fmadd(p[i].part[part], slopes[i].part[part], mean);
    for (int i = 0; i < count; i++) slopes[i].part[part] = p[i].part[part] * scale * (slopes[i].part[part] - mean);
  }
}

// table(d, key) += Σ_query weights[key][query] rows(d, query). A key's row of the table is one head wide.
static void add_to_keys(const Attention *at, Tile tile, Panel *table, const Panel *weights, const float *rows) {
  const Key *keys = at->keys + tile.first_key;
  const int runs = ceil_div(at->size, PANEL);
  Panel packed[MAX_HEAD_SIZE / PANEL][PANEL];
  for (int p = 0; p < runs; p++)
    pack_panels(packed[p], (Strided){rows + p * PANEL, at->width, 1}, tile.queries, min(PANEL, at->size - p * PANEL));
  for (int first = 0, end; first < tile.keys; first = end) {
    for (end = first + 1; end < tile.keys && keys[end].row == keys[end - 1].row + 1;) end++;
    const Runs sums = {table + keys[first].row, at->k->ne[1] | 1};
    panel_product(sums, (Runs){packed[0], PANEL}, runs, (Strided){weights[first].lane, 1, PANEL}, tile.queries, end - first, 1);
  }
}

// Writes the tile's rows of dq, and adds to dk and dv.
static void tile_back(const Attention *at, Tile tile, int kv_head, const float *gradient, float *dq, Panel *dk, Panel *dv,
                      Panel *scratch) {
  const int size = at->size, group = at->group, columns = group * size, column = kv_head * size;
  const int64_t start = tile.first_query * at->width + kv_head * columns, count = (int64_t)group * tile.keys;
  const Key *keys = at->keys + tile.first_key;
  Panel *vectors = scratch, *p = vectors + columns, *slopes = p + count, *cap_slopes = slopes + count;
  pack_panels(vectors, (Strided){at->q + start, 1, at->width}, columns, tile.queries);
  dot_keys(p, vectors, group, at->k, keys, tile.keys, column, size);
  if (at->cap) cap_dots(at, p, cap_slopes, count);
  for (int64_t h = 0; h < count; h += tile.keys) scale_lanes(p + h, tile.keys, weigh_lanes(p + h, at, tile));
  pack_panels(vectors, (Strided){gradient + start, 1, at->width}, columns, tile.queries);
  dot_keys(slopes, vectors, group, at->v, keys, tile.keys, column, size);
  for (int64_t h = 0; h < count; h += tile.keys) softmax_back(slopes + h, p + h, tile.keys, at->scale);
  for (int64_t i = 0; at->cap && i < count; i++) scale_lanes(slopes + i, 1, cap_slopes[i]);
  mix_keys(vectors, slopes, group, at->k, keys, tile.keys, column, size);
  unpack_panels(dq + start, at->width, vectors, columns, tile.queries);
  for (int64_t h = 0; h < group; h++) {
    add_to_keys(at, tile, dk, slopes + h * tile.keys, at->q + start + h * size);
    add_to_keys(at, tile, dv, p + h * tile.keys, gradient + start + h * size);
  }
}

// A last source is the output's gradient. The settings' mode is a number of shares, among which the tiles are dealt, so
// that a few key heads still give every thread work. The result stacks the gradient of q, and then each share's
// gradients of k and of v, which the caller adds up.
OP(attend_back) {
  const Attention at = read_sources(result, thread, userdata);
  const int shares = settings_of(userdata).mode, size = at.size;
  const int64_t work = at.kv_heads * shares, table_width = at.k->ne[0], table_rows = at.k->ne[1];
  // An odd stride keeps the runs of a tile out of one cache set.
  const int64_t stride = table_rows | 1, table_panels = ceil_div(size, PANEL) * stride;
  float *dq = result->data, *tables = dq + at.width * result->src[4]->ne[2];
  Panel *dk = at.scratch, *dv = dk + table_panels;
  for (int64_t item; (item = take_item(at.counter, work, threads)) < work;) {
    const int kv_head = item / shares, share = item % shares, column = kv_head * size;
    memset(dk, 0, 2 * table_panels * sizeof(Panel));
    for (int64_t i = share; i < at.tile_count; i += shares)
      tile_back(&at, at.tiles[i], kv_head, result->src[7]->data, dq, dk, dv, dv + table_panels);
    for (int side = 0; side < 2; side++) {
      float *to = tables + (2 * share + side) * table_rows * table_width + column;
      for (int64_t row = 0; row < table_rows; row++, to += table_width)
        for (int d = 0; d < size; d += LANES)
          store_some(to + d, load((side ? dv : dk)[d / PANEL * stride + row].lane + d % PANEL), size - d);
    }
  }
}
