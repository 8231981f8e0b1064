// Attention on a token tree, and its gradient. The plan, from src/tensor/attention/tiles.ts, cuts the queries into
// tiles of up to 16, each with only the keys that it sees. Sums run over a query's own keys in their order, and the
// others add exact zeros, so with finite values a result does not depend on which queries share its tile.

#include "kernel.h"

// Keys are widened a run at a time, which stays in the first-level cache.
enum { MAX_HEAD_SIZE = 256, RUN = 24, KEYS_AT_ONCE = 4, FETCH_AHEAD = 4 };

typedef struct {
  int32_t row;
  int32_t seen_by; // a bit per query of the tile
} Key;

typedef struct {
  int32_t first_query, queries, first_key, keys;
} Tile;

// The ops have these sources: the counter; the tiles; their keys; scratch memory, a row per thread;
// q, f32 [size, heads, queries]; and k and v, f32 or f16 [size · kv heads, keys].
// Their userdata holds the bits of a float: the soft cap of the scores, or 0 for none.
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

AVX2 INLINE Attention read_sources(const Tensor *result, int thread, void *userdata) {
  const Tensor *const *source = result->src, *scratch = source[3], *q = source[4];
  const uintptr_t own = (uintptr_t)scratch->data + thread * scratch->nb[1];
  const int size = q->ne[0], kv_heads = source[5]->ne[0] / size;
  return (Attention){
      .counter = source[0], .k = source[5], .v = source[6], .tiles = source[1]->data, .keys = source[2]->data,
      .scratch = (Panel *)(ceil_div(own, CACHE_LINE) * CACHE_LINE), .q = q->data,
      .tile_count = source[1]->ne[1], .width = size * q->ne[1],
      .size = size, .kv_heads = kv_heads, .group = q->ne[1] / kv_heads,
      .scale = 1 / _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(size))),
      .cap = _mm_cvtss_f32(_mm_castsi128_ps(_mm_cvtsi32_si128((uintptr_t)userdata))),
  };
}

INLINE const char *head_of(const Tensor *table, Key key, int first_column) {
  return (const char *)table->data + key.row * table->nb[1] + first_column * table->nb[0];
}

AVX2 INLINE __m256 load8(const char *values, int at, const int is_half) {
  return is_half ? _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)((const uint16_t *)values + at)))
                 : _mm256_loadu_ps((const float *)values + at);
}

// e^x for x <= 0, within about one rounding: 2^n e^r, with |r| <= ln 2 / 2 and e^r by its series.
// It keeps NaN, and is exactly 0 below -40: such weights are lost in rounding, and slow denormals would follow.
AVX2 INLINE __m256 exp8(__m256 x) {
  const __m256 n = _mm256_round_ps(_mm256_mul_ps(x, _mm256_set1_ps(1.44269504f)), _MM_FROUND_TO_NEAREST_INT);
  __m256 r = _mm256_fnmadd_ps(n, _mm256_set1_ps(0.693145752f), x); // ln 2 in two parts, the first exact when multiplied
  r = _mm256_fnmadd_ps(n, _mm256_set1_ps(1.42860677e-6f), r);
  static const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1, 1};
  __m256 series = _mm256_set1_ps(1.0f / 5040);
  UNROLL for (int i = 0; i < 7; i++) series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(terms[i]));
  const __m256i power = _mm256_slli_epi32(_mm256_add_epi32(_mm256_cvtps_epi32(n), _mm256_set1_epi32(127)), 23);
  const __m256 vanishes = _mm256_cmp_ps(x, _mm256_set1_ps(-40), _CMP_LT_OQ);
  return _mm256_andnot_ps(vanishes, _mm256_mul_ps(series, _mm256_castsi256_ps(power)));
}

// A score, scale · dot, becomes cap · tanh(score / cap). The derivatives go to `slopes`, if it is given.
// `count` is a multiple of 8.
AVX2 static void cap_dots(const Attention *at, float *dots, float *slopes, int64_t count) {
  const __m256 one = _mm256_set1_ps(1), sign = _mm256_set1_ps(-0.0f), bound = _mm256_set1_ps(at->cap / at->scale);
  for (int64_t i = 0; i < count; i += 8) {
    // tanh |x| = (1 - e) / (1 + e), with e = exp(-2 |x|).
    const __m256 x = _mm256_div_ps(_mm256_load_ps(dots + i), bound), e = exp8(_mm256_or_ps(_mm256_add_ps(x, x), sign));
    const __m256 t = _mm256_div_ps(_mm256_sub_ps(one, e), _mm256_add_ps(one, e));
    _mm256_store_ps(dots + i, _mm256_or_ps(_mm256_mul_ps(t, bound), _mm256_and_ps(x, sign)));
    if (slopes) _mm256_store_ps(slopes + i, _mm256_fnmadd_ps(t, t, one));
  }
}

// ---- Tiles: a lane is a query ----

AVX2 static void widen_run(float *run, const Tensor *table, const Key *keys, int count, int left, int column,
                           int size) {
  for (int i = 0; i < count; i++) {
    if (i + FETCH_AHEAD < left) fetch(head_of(table, keys[i + FETCH_AHEAD], column), size * table->nb[0]);
    const char *head = head_of(table, keys[i], column);
    for (int d = 0; d < size; d += 8) _mm256_storeu_ps(run + i * size + d, load8(head, d, table->nb[0] == 2));
  }
}

// For each of `heads`: dots[head][key] = Σ_d vectors[head][d] table(d, key).
AVX2 static void dot_keys(Panel *dots, const Panel *vectors, int heads, const Tensor *table, const Key *keys, int count,
                          int column, int size) {
  float run[RUN * MAX_HEAD_SIZE];
  memset(dots, 0, (size_t)heads * count * sizeof(Panel));
  for (int first = 0; first < count; first += RUN) {
    const int length = min(RUN, count - first);
    widen_run(run, table, keys + first, length, count - first, column, size);
    for (int64_t h = 0; h < heads; h++)
      add_panel_product(dots + h * count + first, vectors + h * size, (Strided){run, 1, size}, size, length);
  }
}

// For each of `heads`: sums[head][d] = Σ_key weights[head][key] table(d, key).
AVX2 static void mix_keys(Panel *sums, const Panel *weights, int heads, const Tensor *table, const Key *keys, int count,
                          int column, int size) {
  float run[2 * RUN * MAX_HEAD_SIZE];
  memset(sums, 0, heads * size * sizeof(Panel));
  for (int first = 0; first < count; first += 2 * RUN) {
    const int length = min(2 * RUN, count - first);
    widen_run(run, table, keys + first, length, count - first, column, size);
    for (int64_t h = 0; h < heads; h++)
      add_panel_product(sums + h * size, weights + h * count + first, (Strided){run, size, 1}, length, size);
  }
}

// Turns dot products into probabilities, in place. A lane with no query gets zeros.
AVX2 static void softmax_lanes(Panel *dots, const Key *keys, int count, float scale) {
  for (int lane = 0; lane < PANEL; lane += 8) {
    const __m256i to_sign = _mm256_sub_epi32(_mm256_set1_epi32(31 - lane), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    __m256 peak = _mm256_set1_ps(-__FLT_MAX__), total = _mm256_set1_ps(__FLT_MIN__);
    for (int i = 0; i < count; i++) {
      const __m256 seen = _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_set1_epi32(keys[i].seen_by), to_sign));
      const __m256 dot = _mm256_blendv_ps(_mm256_set1_ps(-__builtin_inff()), _mm256_load_ps(dots[i].lane + lane), seen);
      _mm256_store_ps(dots[i].lane + lane, dot);
      peak = _mm256_max_ps(peak, dot);
    }
    for (int i = 0; i < count; i++) {
      const __m256 below = _mm256_sub_ps(_mm256_load_ps(dots[i].lane + lane), peak);
      const __m256 weight = exp8(_mm256_mul_ps(below, _mm256_set1_ps(scale)));
      _mm256_store_ps(dots[i].lane + lane, weight);
      total = _mm256_add_ps(total, weight);
    }
    const __m256 inverse = _mm256_div_ps(_mm256_set1_ps(1), total);
    for (int i = 0; i < count; i++)
      _mm256_store_ps(dots[i].lane + lane, _mm256_mul_ps(_mm256_load_ps(dots[i].lane + lane), inverse));
  }
}

INLINE void unpack_lanes(float *rows, int64_t width, const Panel *panels, int columns, int queries) {
  for (int query = 0; query < queries; query++)
    for (int d = 0; d < columns; d++) rows[query * width + d] = panels[d].lane[query];
}

// The heads that share a key head go together, so that its keys are widened once.
AVX2 static void attend_tile(const Attention *at, Tile tile, int kv_head, float *output) {
  const int columns = at->group * at->size;
  const int64_t start = tile.first_query * at->width + kv_head * columns;
  const Key *keys = at->keys + tile.first_key;
  Panel *vectors = at->scratch, *p = vectors + columns;
  pack_panels(vectors, (Strided){at->q + start, 1, at->width}, columns, tile.queries);
  dot_keys(p, vectors, at->group, at->k, keys, tile.keys, kv_head * at->size, at->size);
  if (at->cap) cap_dots(at, p->lane, NULL, (int64_t)at->group * tile.keys * PANEL);
  for (int64_t h = 0; h < at->group; h++) softmax_lanes(p + h * tile.keys, keys, tile.keys, at->scale);
  mix_keys(vectors, p, at->group, at->v, keys, tile.keys, kv_head * at->size, at->size);
  unpack_lanes(output + start, at->width, vectors, columns, tile.queries);
}

// Result: f32 [size · heads, queries].
AVX2 static void attend_op(Tensor *result, int thread, int threads, void *userdata) {
  const Attention at = read_sources(result, thread, userdata);
  const int64_t work = at.tile_count * at.kv_heads;
  for (int64_t item; (item = take_item(at.counter, work, threads)) < work;)
    attend_tile(&at, at.tiles[item % at.tile_count], item / at.tile_count, result->data);
}

// ---- Decoding: a tile is one query, and a lane is a coordinate ----
// This waits for memory, so it reads each key's heads side by side, as they are stored.

// Past the last key the last stands in, with a weight of 0.
INLINE void next_keys(const char *heads[KEYS_AT_ONCE], const Tensor *table, const Key *keys, int first, int count,
                      int column) {
  UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) heads[i] = head_of(table, keys[min(first + i, count - 1)], column);
}

AVX2 INLINE void dot_four(float *dots, int64_t stride, const float *q, const char *const rows[KEYS_AT_ONCE], int at,
                          int size, const int heads, const int is_half) {
  __m256 sums[2][KEYS_AT_ONCE] = {0};
  for (int d = 0; d < size; d += 8) {
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) {
      const __m256 key = load8(rows[i], at + d, is_half);
      UNROLL for (int h = 0; h < heads; h++)
        sums[h][i] = _mm256_fmadd_ps(key, _mm256_loadu_ps(q + h * size + d), sums[h][i]);
    }
  }
  UNROLL for (int h = 0; h < heads; h++) {
    const __m256 *own = sums[h];
    const __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(own[0], own[1]), _mm256_hadd_ps(own[2], own[3]));
    _mm_storeu_ps(dots + h * stride, _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1)));
  }
}

AVX2 INLINE void mix_four(const float *weights, int64_t stride, float *output, const char *const rows[KEYS_AT_ONCE],
                          int at,
                          int size, const int heads, const int is_half) {
  __m256 factors[2][KEYS_AT_ONCE];
  UNROLL for (int h = 0; h < heads; h++)
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) factors[h][i] = _mm256_set1_ps(weights[h * stride + i]);
  for (int d = 0; d < size; d += 8) {
    __m256 values[KEYS_AT_ONCE];
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) values[i] = load8(rows[i], at + d, is_half);
    UNROLL for (int h = 0; h < heads; h++) {
      __m256 sum = _mm256_loadu_ps(output + h * size + d);
      UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++) sum = _mm256_fmadd_ps(values[i], factors[h][i], sum);
      _mm256_storeu_ps(output + h * size + d, sum);
    }
  }
}

// `padded` is `count` rounded up to 8.
AVX2 static void softmax_row(float *dots, int count, int padded, float scale) {
  for (int i = count; i < padded; i++) dots[i] = -__builtin_inff();
  float lanes[8], peak = -__FLT_MAX__, total = 0;
  __m256 peaks = _mm256_set1_ps(peak), totals = _mm256_setzero_ps();
  for (int i = 0; i < padded; i += 8) peaks = _mm256_max_ps(peaks, _mm256_load_ps(dots + i));
  _mm256_storeu_ps(lanes, peaks);
  for (int lane = 0; lane < 8; lane++) peak = lanes[lane] > peak ? lanes[lane] : peak;
  for (int i = 0; i < padded; i += 8) {
    const __m256 below = _mm256_sub_ps(_mm256_load_ps(dots + i), _mm256_set1_ps(peak));
    const __m256 weights = exp8(_mm256_mul_ps(below, _mm256_set1_ps(scale)));
    _mm256_store_ps(dots + i, weights);
    totals = _mm256_add_ps(totals, weights);
  }
  _mm256_storeu_ps(lanes, totals);
  for (int lane = 0; lane < 8; lane++) total += lanes[lane];
  for (int i = 0; i < padded; i += 8)
    _mm256_store_ps(dots + i, _mm256_mul_ps(_mm256_load_ps(dots + i), _mm256_set1_ps(1 / total)));
}

AVX2 INLINE void attend_alone(const Attention *at, Tile tile, int first_kv_head, int kv_heads, float *output,
                              const int is_half) {
  const int size = at->size, group = at->group, padded = ceil_div(tile.keys, 8) * 8, column = first_kv_head * size;
  const int64_t start = tile.first_query * at->width + group * column;
  const Key *keys = at->keys + tile.first_key;
  float *p = at->scratch->lane;
  memset(output + start, 0, kv_heads * group * size * sizeof(float));
  UNROLL for (int mixing = 0; mixing < 2; mixing++) {
    const Tensor *table = mixing ? at->v : at->k;
    if (mixing && at->cap) cap_dots(at, p, NULL, (int64_t)kv_heads * group * padded);
    for (int64_t h = 0; mixing && h < kv_heads * group; h++) softmax_row(p + h * padded, tile.keys, padded, at->scale);
    for (int first = 0; first < tile.keys; first += KEYS_AT_ONCE) {
      const char *rows[KEYS_AT_ONCE], *upcoming[KEYS_AT_ONCE];
      next_keys(rows, table, keys, first, tile.keys, column);
      next_keys(upcoming, table, keys, first + KEYS_AT_ONCE, tile.keys, column);
      for (int kv = 0; kv < kv_heads; kv++) {
        UNROLL for (int i = 0; i < KEYS_AT_ONCE; i++)
          fetch(upcoming[i] + kv * size * table->nb[0], size * table->nb[0]);
        for (int64_t h = kv * group, end = h + group; h < end; h += 2) {
          UNROLL for (int heads = 1; heads <= 2; heads++) {
            if (heads != min(2, end - h)) continue;
            float *four = p + h * padded + first;
            if (mixing) mix_four(four, padded, output + start + h * size, rows, kv * size, size, heads, is_half);
            else dot_four(four, padded, at->q + start + h * size, rows, kv * size, size, heads, is_half);
          }
        }
      }
    }
  }
}

// Result: f32 [size · heads, queries]. A query's heads are divided only as far as the threads need.
AVX2 static void attend_alone_op(Tensor *result, int thread, int threads, void *userdata) {
  const Attention at = read_sources(result, thread, userdata);
  const int64_t parts = min(at.kv_heads, ceil_div(threads, at.tile_count)), work = at.tile_count * parts;
  for (int64_t item; (item = take_item(at.counter, work, threads)) < work;) {
    const int first = at.kv_heads * (item % parts) / parts, count = at.kv_heads * (item % parts + 1) / parts - first;
    if (at.k->nb[0] == 2) attend_alone(&at, at.tiles[item / parts], first, count, result->data, 1);
    else attend_alone(&at, at.tiles[item / parts], first, count, result->data, 0);
  }
}

// ---- The gradient ----

// dL/d(dot) = scale · p (dL/dp - Σ_key p dL/dp), in place of dL/dp.
AVX2 static void softmax_back(Panel *slopes, const Panel *p, int count, float scale) {
  for (int lane = 0; lane < PANEL; lane += 8) {
    __m256 mean = _mm256_setzero_ps();
    for (int i = 0; i < count; i++)
      mean = _mm256_fmadd_ps(_mm256_load_ps(p[i].lane + lane), _mm256_load_ps(slopes[i].lane + lane), mean);
    for (int i = 0; i < count; i++) {
      const __m256 weight = _mm256_mul_ps(_mm256_load_ps(p[i].lane + lane), _mm256_set1_ps(scale));
      const __m256 centred = _mm256_sub_ps(_mm256_load_ps(slopes[i].lane + lane), mean);
      _mm256_store_ps(slopes[i].lane + lane, _mm256_mul_ps(weight, centred));
    }
  }
}

// table(d, key) += Σ_query weights[key][query] rows(d, query).
AVX2 static void add_to_keys(const Attention *at, Tile tile, float *table, const Panel *weights, const float *rows) {
  const Key *keys = at->keys + tile.first_key;
  const int64_t table_width = at->k->ne[0];
  Panel packed[MAX_HEAD_SIZE / PANEL][PANEL], sums[RUN];
  for (int d = 0; d < at->size; d += PANEL)
    pack_panels(packed[d / PANEL], (Strided){rows + d, at->width, 1}, tile.queries, min(PANEL, at->size - d));
  for (int first = 0; first < tile.keys; first += RUN) {
    const int length = min(RUN, tile.keys - first);
    for (int d = 0; d < at->size; d += PANEL) {
      const int width = min(PANEL, at->size - d);
      for (int i = 0; i < length; i++) copy_floats(sums[i].lane, table + keys[first + i].row * table_width + d, width);
      add_panel_product(sums, packed[d / PANEL], (Strided){weights[first].lane, 1, PANEL}, tile.queries, length);
      for (int i = 0; i < length; i++) copy_floats(table + keys[first + i].row * table_width + d, sums[i].lane, width);
    }
  }
}

// A last source is the output's gradient. The result stacks the gradient of q, and then for each head of a group its
// own gradients of k and of v, which the caller adds up. So a head has one owner.
AVX2 static void attend_back_op(Tensor *result, int thread, int threads, void *userdata) {
  const Attention at = read_sources(result, thread, userdata);
  const float *gradient = result->src[7]->data;
  const int64_t heads = at.kv_heads * at.group, table_width = at.k->ne[0], table_size = table_width * at.k->ne[1];
  float *dq = result->data, *tables = dq + at.width * result->src[4]->ne[2];
  for (int64_t head; (head = take_item(at.counter, heads, threads)) < heads;) {
    const int size = at.size, column = head / at.group * size;
    float *dk = tables + 2 * (head % at.group) * table_size + column, *dv = dk + table_size;
    for (int64_t row = 0; row < 2 * at.k->ne[1]; row++) memset(dk + row * table_width, 0, size * sizeof(float));
    for (const Tile *tile = at.tiles; tile < at.tiles + at.tile_count; tile++) {
      const int64_t start = tile->first_query * at.width + head * size;
      const Key *keys = at.keys + tile->first_key;
      Panel *vectors = at.scratch, *p = vectors + size, *slopes = p + tile->keys, *cap_slopes = slopes + tile->keys;
      pack_panels(vectors, (Strided){at.q + start, 1, at.width}, size, tile->queries);
      dot_keys(p, vectors, 1, at.k, keys, tile->keys, column, size);
      if (at.cap) cap_dots(&at, p->lane, cap_slopes->lane, (int64_t)tile->keys * PANEL);
      softmax_lanes(p, keys, tile->keys, at.scale);
      pack_panels(vectors, (Strided){gradient + start, 1, at.width}, size, tile->queries);
      dot_keys(slopes, vectors, 1, at.v, keys, tile->keys, column, size);
      softmax_back(slopes, p, tile->keys, at.scale);
      for (int i = 0; at.cap && i < tile->keys; i++)
        for (int lane = 0; lane < PANEL; lane++) slopes[i].lane[lane] *= cap_slopes[i].lane[lane];
      mix_keys(vectors, slopes, 1, at.k, keys, tile->keys, column, size);
      unpack_lanes(dq + start, at.width, vectors, size, tile->queries);
      add_to_keys(&at, *tile, dk, slopes, at.q + start);
      add_to_keys(&at, *tile, dv, p, gradient + start);
    }
  }
}

void *rt_attend_op(void) { return attend_op; }
void *rt_attend_alone_op(void) { return attend_alone_op; }
void *rt_attend_back_op(void) { return attend_back_op; }
