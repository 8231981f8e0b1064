// Attention on a token tree, and its gradient. A lane is a query. Sums run over a query's own keys in their order, and
// the others add exact zeros, so with finite values a result does not depend on which queries share its tile.

#include "attention.h"

// Keys are widened some at a time, and stay in the first-level cache.
enum { KEYS_AT_ONCE = 24, KEYS_AHEAD = 8 };

static void widen(float *to, const Tensor *table, const Key *keys, int count, int left, int column, int size) {
  for (int i = 0; i < count; i++, to += size) {
    const char *head = head_of(table, keys[i], column);
    const char *later = head_of(table, keys[min(i + KEYS_AHEAD, left - 1)], column);
    for (size_t at = 0; at < size * table->nb[0]; at += CACHE_LINE) __builtin_prefetch(later + at);
    if (table->nb[0] == 2)
      for (int d = 0; d < size; d += LANES) store_some(to + d, load_some(head, d, size - d, F16), size - d);
    else
      for (int d = 0; d < size; d += LANES) store_some(to + d, load_some(head, d, size - d, F32), size - d);
  }
}

// For each of `runs`: dots[run][key] = Σ_d vectors[run][d] table(d, key).
static void dot_keys(Panel *dots, Panel *vectors, int runs, const Tensor *table, const Key *keys, int count, int column,
                     int size) {
  _Alignas(CACHE_LINE) float widened[KEYS_AT_ONCE * MAX_HEAD_SIZE];
  for (int first = 0; first < count; first += KEYS_AT_ONCE) {
    const int length = min(KEYS_AT_ONCE, count - first);
    widen(widened, table, keys + first, length, count - first, column, size);
    const Strided by_key = {widened, 1, size};
    panel_product((Runs){dots + first, count}, (Runs){vectors, size}, runs, by_key, size, length, 0);
  }
}

// For each of `runs`: sums[run][d] = Σ_key weights[run][key] table(d, key).
static void mix_keys(Panel *sums, Panel *weights, int runs, const Tensor *table, const Key *keys, int count, int column,
                     int size) {
  _Alignas(CACHE_LINE) float widened[2 * KEYS_AT_ONCE * MAX_HEAD_SIZE];
  for (int first = 0; first < count; first += 2 * KEYS_AT_ONCE) {
    const int length = min(2 * KEYS_AT_ONCE, count - first);
    widen(widened, table, keys + first, length, count - first, column, size);
    const Strided by_coordinate = {widened, size, 1};
    panel_product((Runs){sums, size}, (Runs){weights + first, count}, runs, by_coordinate, length, size, first > 0);
  }
}

// One head of up to 16 of a tile's queries. All those of one key head go together, so that its keys are widened once.
typedef struct {
  int64_t start; // in q, and in tensors of its shape
  int first_query, queries;
} Lanes;

INLINE int runs_of(const Attention *at, Tile tile) { return at->group * ceil_div(tile.queries, PANEL); }

INLINE Lanes lanes_of(const Attention *at, Tile tile, int kv_head, int run) {
  const int first = run / at->group * PANEL, head = kv_head * at->group + run % at->group;
  return (Lanes){(tile.first_query + first) * at->width + head * at->size, first, min(PANEL, tile.queries - first)};
}

static void pack_runs(Panel *vectors, const float *rows, const Attention *at, Tile tile, int kv_head) {
  for (int run = 0; run < runs_of(at, tile); run++) {
    const Lanes lanes = lanes_of(at, tile, kv_head, run);
    pack_panels(vectors + run * at->size, (Strided){rows + lanes.start, 1, at->width}, at->size, lanes.queries);
  }
}

// Turns dot products into weights, in place, and returns what makes probabilities of them.
static Panel weigh_lanes(Panel *dots, const Attention *at, Tile tile, Lanes lanes) {
  const Key *keys = at->keys + tile.first_key;
  const uint32_t everyone = ((1u << lanes.queries) - 1) << lanes.first_query;
  const float scale = at->scale;
  Panel inverse;
  for (int part = 0; part < PARTS; part++) {
#define OWN_BIT(lane, first) 1u << lane << (first)
    const Bits own_bit = {EACH_LANE(OWN_BIT, lanes.first_query + part * LANES)};
    // Two peaks take turns, since each waits for its last value.
    Floats peak = splat(-__FLT_MAX__), other = peak, total = splat(__FLT_MIN__);
    for (int i = 0; i < tile.keys; i++) {
      Floats dot = dots[i].part[part];
      if (~keys[i].seen_by & everyone)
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

static void attend_tile(const Attention *at, Tile tile, int kv_head, float *output) {
  const int size = at->size, runs = runs_of(at, tile);
  const Key *keys = at->keys + tile.first_key;
  Panel *vectors = at->scratch, *p = vectors + runs * size, inverses[runs];
  pack_runs(vectors, at->q, at, tile, kv_head);
  dot_keys(p, vectors, runs, at->k, keys, tile.keys, kv_head * size, size);
  if (at->cap) cap_dots(at, p, NULL, (int64_t)runs * tile.keys);
  for (int64_t run = 0; run < runs; run++) {
    const Lanes lanes = lanes_of(at, tile, kv_head, run);
    for (int i = 0; i < lanes.queries; i++) fetch(output + lanes.start + i * at->width, size * sizeof(float));
    inverses[run] = weigh_lanes(p + run * tile.keys, at, tile, lanes);
  }
  mix_keys(vectors, p, runs, at->v, keys, tile.keys, kv_head * size, size);
  for (int run = 0; run < runs; run++) {
    const Lanes lanes = lanes_of(at, tile, kv_head, run);
    scale_lanes(vectors + run * size, size, inverses[run]);
    unpack_panels(output + lanes.start, at->width, vectors + run * size, size, lanes.queries);
  }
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
static void add_to_keys(const Attention *at, Tile tile, Lanes lanes, Panel *table, const Panel *weights,
                        const float *rows) {
  const Key *keys = at->keys + tile.first_key;
  const int runs = ceil_div(at->size, PANEL);
  Panel packed[MAX_HEAD_SIZE / PANEL][PANEL];
  for (int p = 0; p < runs; p++)
    pack_panels(packed[p], (Strided){rows + lanes.start + p * PANEL, at->width, 1}, lanes.queries,
                min(PANEL, at->size - p * PANEL));
  for (int first = 0, end; first < tile.keys; first = end) {
    for (end = first + 1; end < tile.keys && keys[end].row == keys[end - 1].row + 1;) end++;
    const Runs sums = {table + keys[first].row, at->k->ne[1] | 1};
    panel_product(sums, (Runs){packed[0], PANEL}, runs, (Strided){weights[first].lane, 1, PANEL}, lanes.queries,
                  end - first, 1);
  }
}

// Writes the tile's rows of dq, and adds to dk and dv.
static void tile_back(const Attention *at, Tile tile, int kv_head, const float *gradient, float *dq, Panel *dk,
                      Panel *dv, Panel *scratch) {
  const int size = at->size, runs = runs_of(at, tile), column = kv_head * size;
  const int64_t count = (int64_t)runs * tile.keys;
  const Key *keys = at->keys + tile.first_key;
  Panel *vectors = scratch, *p = vectors + runs * size, *slopes = p + count, *cap_slopes = slopes + count;
  pack_runs(vectors, at->q, at, tile, kv_head);
  dot_keys(p, vectors, runs, at->k, keys, tile.keys, column, size);
  if (at->cap) cap_dots(at, p, cap_slopes, count);
  pack_runs(vectors, gradient, at, tile, kv_head);
  dot_keys(slopes, vectors, runs, at->v, keys, tile.keys, column, size);
  for (int64_t run = 0, first = 0; run < runs; run++, first += tile.keys) {
    const Lanes lanes = lanes_of(at, tile, kv_head, run);
    scale_lanes(p + first, tile.keys, weigh_lanes(p + first, at, tile, lanes));
    softmax_back(slopes + first, p + first, tile.keys, at->scale);
    for (int64_t i = first; at->cap && i < first + tile.keys; i++) scale_lanes(slopes + i, 1, cap_slopes[i]);
    add_to_keys(at, tile, lanes, dk, slopes + first, at->q);
    add_to_keys(at, tile, lanes, dv, p + first, gradient);
  }
  mix_keys(vectors, slopes, runs, at->k, keys, tile.keys, column, size);
  for (int run = 0; run < runs; run++) {
    const Lanes lanes = lanes_of(at, tile, kv_head, run);
    unpack_panels(dq + lanes.start, at->width, vectors + run * size, size, lanes.queries);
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
