// The 8-bit matrix product y = x Wᵀ (+ u Bᵀ), as two ggml custom ops: one rounds x, one multiplies.
// Values are rounded as in ggml's q8_0, in blocks of 32, but scales stay f32, so tiny gradients do not underflow.

#include "kernel.h"

enum { ISA_AVX2 = 1, ISA_VNNI = 2 };
enum { BLOCK = 32, STEPS = BLOCK / 4, ROW_GROUP = 96 };
// With so few rows a product waits for memory, so its weights are fetched some blocks ahead.
enum { FEW_ROWS = 32, FETCH_AHEAD = 4 };

// 32 inputs of 16 outputs. Values are stored plus 128, because vpdpbusd wants one side unsigned.
// Blocks run along the inputs, panel after panel.
typedef struct {
  uint8_t q[STEPS][PANEL][4];
  float scale[PANEL];
} WeightBlock;

// 32 inputs of one row. `offset` starts the integer sum and cancels what the method adds to it.
typedef struct {
  float scale;
  int32_t offset;
  int8_t q[STEPS][4];
} ByteBlock;

typedef struct {
  float scale;
  int32_t offset;
  int16_t q[STEPS][4];
} WordBlock;

INLINE int32_t load32(const void *address) {
  int32_t value;
  memcpy(&value, address, sizeof value);
  return value;
}

// A bit for each instruction set that this processor runs.
// Every one with AVX2 also has F16C, which older compilers cannot ask about.
int rt_instruction_sets(void) {
  if (!HAS("avx2") || !HAS("fma")) return 0;
  return ISA_AVX2 | (HAS("avx512f") && HAS("avx512vnni") ? ISA_VNNI : 0);
}

size_t rt_weight_bytes(int64_t inputs, int64_t outputs) {
  return ceil_div(inputs, BLOCK) * ceil_div(outputs, PANEL) * sizeof(WeightBlock);
}

size_t rt_row_bytes(int isa, int64_t inputs) {
  return ceil_div(inputs, BLOCK) * (isa == ISA_VNNI ? sizeof(ByteBlock) : sizeof(WordBlock));
}

// ---- Rounding ----

// Rounds 32 values to -127..127, as two vectors of 16-bit lanes in order, and returns the scale.
AVX2 INLINE float round_block(const float *x, __m256i q[2]) {
  __m256 v[4], peak = _mm256_setzero_ps(), poison = peak;
  UNROLL for (int i = 0; i < 4; i++) {
    v[i] = _mm256_loadu_ps(x + 8 * i);
    peak = _mm256_max_ps(peak, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), v[i]));
    poison = _mm256_or_ps(poison, _mm256_cmp_ps(v[i], v[i], _CMP_UNORD_Q));
  }
  __m128 top = _mm_max_ps(_mm256_castps256_ps128(peak), _mm256_extractf128_ps(peak, 1));
  top = _mm_max_ps(top, _mm_movehl_ps(top, top));
  const float largest = _mm_cvtss_f32(_mm_max_ss(top, _mm_movehdup_ps(top)));
  const __m256 inverse = _mm256_set1_ps(largest > 1e-35f ? 127 / largest : 0);
  UNROLL for (int i = 0; i < 2; i++) {
    const __m256i low = _mm256_cvtps_epi32(_mm256_mul_ps(v[2 * i], inverse));
    const __m256i high = _mm256_cvtps_epi32(_mm256_mul_ps(v[2 * i + 1], inverse));
    q[i] = _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xD8);
  }
  // max drops NaN. It must reach the result, or a broken run would look healthy.
  return _mm256_movemask_ps(poison) ? __builtin_nanf("") : largest / 127;
}

AVX2 INLINE __m256i to_bytes(const __m256i q[2]) {
  return _mm256_permute4x64_epi64(_mm256_packs_epi16(q[0], q[1]), 0xD8);
}

AVX2 INLINE int32_t sum_lanes(__m256i v) {
  __m128i s = _mm_add_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
  s = _mm_add_epi32(s, _mm_shuffle_epi32(s, 0x4E));
  return _mm_cvtsi128_si32(_mm_add_epi32(s, _mm_shuffle_epi32(s, 0xB1)));
}

AVX2 INLINE void pack_block(const void *w, const int is_bf16, int64_t at, int64_t stride, int count, WeightBlock *block,
                            int column) {
  float values[BLOCK];
  if (count == BLOCK && stride == 1 && is_bf16) {
    UNROLL for (int i = 0; i < BLOCK; i += 8) {
      const __m256i halves = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)((const uint16_t *)w + at + i)));
      _mm256_storeu_si256((__m256i *)(values + i), _mm256_slli_epi32(halves, 16));
    }
  } else if (count == BLOCK && stride == 1) {
    UNROLL for (int i = 0; i < BLOCK; i += 8) _mm256_storeu_ps(values + i, _mm256_loadu_ps((const float *)w + at + i));
  } else {
    for (int i = 0; i < BLOCK; i++) {
      const int64_t from = at + i * stride;
      uint32_t bits = 0;
      if (i < count) bits = is_bf16 ? (uint32_t)((const uint16_t *)w)[from] << 16 : ((const uint32_t *)w)[from];
      memcpy(values + i, &bits, sizeof bits);
    }
  }
  __m256i q[2];
  uint8_t bytes[STEPS][4];
  block->scale[column] = round_block(values, q);
  _mm256_storeu_si256((__m256i *)bytes, _mm256_xor_si256(to_bytes(q), _mm256_set1_epi8(-128)));
  UNROLL for (int step = 0; step < STEPS; step++) memcpy(block->q[step][column], bytes[step], 4);
}

// `w` holds one run of inputs per output, or with `transposed` one run of outputs per input. Edges get zeros.
AVX2 void rt_pack(const void *w, int is_bf16, int64_t inputs, int64_t outputs, int transposed, WeightBlock *packed) {
  const int64_t input_stride = transposed ? outputs : 1, output_stride = transposed ? 1 : inputs;
  for (int64_t first = 0; first < outputs; first += PANEL) {
    for (int64_t start = 0; start < inputs; start += BLOCK, packed++) {
      for (int column = 0; column < PANEL; column++) {
        const int count = first + column < outputs ? min(BLOCK, inputs - start) : 0;
        const int64_t at = (first + column) * output_stride + start * input_stride;
        pack_block(w, is_bf16, at, input_stride, count, packed, column);
      }
    }
  }
}

AVX2 INLINE void round_activations(const float *x, int isa, void *destination) {
  __m256i q[2];
  const float scale = round_block(x, q);
  __m256i excess = _mm256_madd_epi16(_mm256_add_epi16(q[0], q[1]), _mm256_set1_epi16(128));
  if (isa == ISA_VNNI) {
    ByteBlock *block = destination;
    _mm256_storeu_si256((__m256i *)block->q, to_bytes(q));
    block->scale = scale;
    block->offset = -sum_lanes(excess);
    return;
  }
  WordBlock *block = destination;
  UNROLL for (int i = 0; i < 2; i++) {
    // Adds a0 a1 + a2 a3 + ..., and stores each four as (a1, a3, a0, a2): see tile_avx2.
    excess = _mm256_add_epi32(excess, _mm256_madd_epi16(q[i], _mm256_srli_epi32(q[i], 16)));
    _mm256_storeu_si256((__m256i *)block->q + i, _mm256_shufflehi_epi16(_mm256_shufflelo_epi16(q[i], 0x8D), 0x8D));
  }
  block->scale = scale;
  block->offset = -sum_lanes(excess);
}

// Sources: x, f32 [inputs, rows]. Result: one run of blocks per row.
AVX2 static void round_op(Tensor *result, int thread, int threads, void *userdata) {
  const int isa = (int)(intptr_t)userdata;
  const int64_t inputs = result->src[0]->ne[0], rows = result->src[0]->ne[1];
  const size_t block_bytes = rt_row_bytes(isa, BLOCK);
  for (int64_t row = rows * thread / threads; row < rows * (thread + 1) / threads; row++) {
    const float *x = (const float *)result->src[0]->data + row * inputs;
    char *block = (char *)result->data + row * rt_row_bytes(isa, inputs);
    int64_t start = 0;
    for (; start + BLOCK <= inputs; start += BLOCK, block += block_bytes) round_activations(x + start, isa, block);
    if (start < inputs) {
      float tail[BLOCK] = {0};
      memcpy(tail, x + start, (inputs - start) * sizeof(float));
      round_activations(tail, isa, block);
    }
  }
}

// ---- Tiles ----
// A strip is a group of rows by a few panels, and is summed tile by tile. A tile's size is a constant where it is
// inlined, so that its sums stay in registers.

enum { AVX2_ROWS = 2, AVX2_PANELS = 2, AVX2_VECTORS = 2 * AVX2_PANELS, AVX2_BLOCKS = 8 };
enum { VNNI_ROWS = 4, VNNI_PANELS = 3 };
typedef float StripRow[VNNI_PANELS * PANEL];

// The integer multiplier is the bottleneck on AVX2, so Winograd's identity halves its work, exactly:
//   w0 a0 + w1 a1 = (w0 + a1)(w1 + a0) - w0 w1 - a0 a1
// The last term is in the row's offset. The one before is found here, once for all the rows of a strip.
typedef struct {
  __m256i even[STEPS][AVX2_VECTORS], odd[STEPS][AVX2_VECTORS], excess[AVX2_VECTORS];
  __m256 scale[AVX2_VECTORS];
} WideBlock;

AVX2 INLINE void widen(const WeightBlock *w, int first_vector, WideBlock *wide) {
  UNROLL for (int half = 0; half < 2; half++) {
    const int v = first_vector + half;
    __m256i excess = _mm256_setzero_si256();
    UNROLL for (int step = 0; step < STEPS; step++) {
      const __m256i bytes = _mm256_loadu_si256((const __m256i *)w->q[step][8 * half]);
      const __m256i even = _mm256_and_si256(bytes, _mm256_set1_epi16(0xFF)), odd = _mm256_srli_epi16(bytes, 8);
      excess = _mm256_add_epi32(excess, _mm256_madd_epi16(even, odd));
      wide->even[step][v] = even;
      wide->odd[step][v] = odd;
    }
    wide->excess[v] = excess;
    wide->scale[v] = _mm256_loadu_ps(w->scale + 8 * half);
  }
}

AVX2 INLINE void tile_avx2(const WideBlock *w, const WordBlock *x, int64_t stride, const int rows, StripRow *y) {
  __asm__ volatile("" ::: "memory"); // or the compiler would copy y to the stack, to hold it between tiles
  __m256i sums[AVX2_ROWS][AVX2_VECTORS], a[AVX2_ROWS][2];
  UNROLL for (int r = 0; r < rows; r++)
    UNROLL for (int v = 0; v < AVX2_VECTORS; v++)
      sums[r][v] = _mm256_sub_epi32(_mm256_set1_epi32(x[r * stride].offset), w->excess[v]);
  UNROLL for (int step = 0; step < STEPS; step++) {
    UNROLL for (int r = 0; r < rows; r++)
      UNROLL for (int i = 0; i < 2; i++) a[r][i] = _mm256_set1_epi32(load32(x[r * stride].q[step] + 2 * i));
    UNROLL for (int v = 0; v < AVX2_VECTORS; v++) {
      __m256i even = w->even[step][v], odd = w->odd[step][v];
      KEEP(even);
      KEEP(odd);
      UNROLL for (int r = 0; r < rows; r++) {
        const __m256i products = _mm256_madd_epi16(_mm256_add_epi16(even, a[r][0]), _mm256_add_epi16(odd, a[r][1]));
        sums[r][v] = _mm256_add_epi32(sums[r][v], products);
        KEEP(sums[r][v]);
      }
    }
  }
  UNROLL for (int r = 0; r < rows; r++) {
    const __m256 row_scale = _mm256_set1_ps(x[r * stride].scale);
    UNROLL for (int v = 0; v < AVX2_VECTORS; v++) {
      const __m256 dot = _mm256_cvtepi32_ps(sums[r][v]), scale = _mm256_mul_ps(w->scale[v], row_scale);
      _mm256_storeu_ps(y[r] + 8 * v, _mm256_fmadd_ps(dot, scale, _mm256_loadu_ps(y[r] + 8 * v)));
    }
  }
}

// `upcoming` is the strip that this thread will sum next, where that is known.
AVX2 static void strip_avx2(const WeightBlock *w, const WeightBlock *upcoming, const WordBlock *x, int64_t blocks,
                            int rows, int panels, StripRow *y) {
  WideBlock wide[AVX2_BLOCKS]; // as many as fit in the first-level cache
  const int at_once = rows <= FEW_ROWS ? 1 : AVX2_BLOCKS;
  for (int64_t start = 0; start < blocks; start += at_once) {
    const int count = min(at_once, blocks - start);
    for (int p = 0; p < AVX2_PANELS; p++) {
      const int64_t ahead = start + FETCH_AHEAD;
      if (upcoming) fetch(ahead < blocks ? w + p * blocks + ahead : upcoming + (p - 1) * blocks + ahead, sizeof *w);
      // At the edge the last panel stands in for the missing one, whose columns are never copied out.
      for (int b = 0; b < count; b++) widen(w + min(p, panels - 1) * blocks + start + b, 2 * p, wide + b);
    }
    int row = 0;
    for (; row + AVX2_ROWS <= rows; row += AVX2_ROWS)
      for (int b = 0; b < count; b++) tile_avx2(wide + b, x + row * blocks + start + b, blocks, AVX2_ROWS, y + row);
    for (; row < rows; row++)
      for (int b = 0; b < count; b++) tile_avx2(wide + b, x + row * blocks + start + b, blocks, 1, y + row);
  }
}

VNNI INLINE void tile_vnni(const WeightBlock *w, const ByteBlock *x, int64_t blocks, const int rows, const int panels,
                           StripRow *y) {
  __m512 totals[VNNI_ROWS][VNNI_PANELS];
  UNROLL for (int r = 0; r < rows; r++)
    UNROLL for (int p = 0; p < panels; p++) totals[r][p] = _mm512_loadu_ps(y[r] + p * PANEL);
  for (int64_t b = 0; b < blocks; b++) {
    __m512i sums[VNNI_ROWS][VNNI_PANELS], weights[VNNI_PANELS];
    UNROLL for (int r = 0; r < rows; r++)
      UNROLL for (int p = 0; p < panels; p++) sums[r][p] = _mm512_set1_epi32(x[r * blocks + b].offset);
    UNROLL for (int step = 0; step < STEPS; step++) {
      UNROLL for (int p = 0; p < panels; p++) weights[p] = _mm512_loadu_si512(w[p * blocks + b].q[step]);
      UNROLL for (int r = 0; r < rows; r++) {
        const __m512i a = _mm512_set1_epi32(load32(x[r * blocks + b].q[step]));
        UNROLL for (int p = 0; p < panels; p++) sums[r][p] = _mm512_dpbusd_epi32(sums[r][p], weights[p], a);
      }
    }
    UNROLL for (int r = 0; r < rows; r++) {
      UNROLL for (int p = 0; p < panels; p++) {
        const __m512 scale =
            _mm512_mul_ps(_mm512_loadu_ps(w[p * blocks + b].scale), _mm512_set1_ps(x[r * blocks + b].scale));
        totals[r][p] = _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums[r][p]), scale, totals[r][p]);
      }
    }
  }
  UNROLL for (int r = 0; r < rows; r++)
    UNROLL for (int p = 0; p < panels; p++) _mm512_storeu_ps(y[r] + p * PANEL, totals[r][p]);
}

VNNI static void strip_vnni(const WeightBlock *w, const ByteBlock *x, int64_t blocks, int rows, int panels,
                            StripRow *y) {
  for (int row = 0; row < rows; row += VNNI_ROWS)
    UNROLL for (int height = 1; height <= VNNI_ROWS; height++)
      UNROLL for (int width = 1; width <= VNNI_PANELS; width++)
        if (height == min(VNNI_ROWS, rows - row) && width == panels)
          tile_vnni(w, x + row * blocks, blocks, height, width, y + row);
}

// ---- The product ----

// Starts one row of a strip at the adapter's term: y[c] = Σ u[k] up[k][c], or zero when the rank is 0.
AVX2 INLINE void start_row(float *y, const float *u, const float *up, int64_t rank, int64_t outputs, int width) {
  int column = 0;
  for (; column + 32 <= width; column += 32) {
    __m256 sums[4] = {0};
    for (int64_t k = 0; k < rank; k++)
      UNROLL for (int v = 0; v < 4; v++)
        sums[v] = _mm256_fmadd_ps(_mm256_set1_ps(u[k]), _mm256_loadu_ps(up + k * outputs + column + 8 * v), sums[v]);
    UNROLL for (int v = 0; v < 4; v++) _mm256_storeu_ps(y + column + 8 * v, sums[v]);
  }
  for (; column + 8 <= width; column += 8) {
    __m256 sum = _mm256_setzero_ps();
    for (int64_t k = 0; k < rank; k++)
      sum = _mm256_fmadd_ps(_mm256_set1_ps(u[k]), _mm256_loadu_ps(up + k * outputs + column), sum);
    _mm256_storeu_ps(y + column, sum);
  }
  for (; column < width; column++) {
    y[column] = 0;
    for (int64_t k = 0; k < rank; k++) y[column] += u[k] * up[k * outputs + column];
  }
}

// Sources: the counter, packed weights, rounded rows, and optionally u, f32 [rank, rows], with up, f32 [outputs, rank].
// Result: f32 [outputs, rows].
AVX2 static void multiply_op(Tensor *result, int thread, int threads, void *userdata) {
  (void)thread;
  const int isa = (int)(intptr_t)userdata;
  const Tensor *counter = result->src[0], *x = result->src[2], *u = result->src[3], *up = result->src[4];
  const WeightBlock *weights = result->src[1]->data;
  const int64_t outputs = result->ne[0], rows = result->ne[1], rank = u ? u->ne[0] : 0;
  const int64_t row_bytes = x->ne[0], blocks = row_bytes / rt_row_bytes(isa, BLOCK);
  const int strip_width = PANEL * (isa == ISA_VNNI ? VNNI_PANELS : AVX2_PANELS);
  const int64_t strips = ceil_div(outputs, strip_width), groups = ceil_div(rows, ROW_GROUP), work = groups * strips;
  _Alignas(64) StripRow y[ROW_GROUP];
  memset(y, 0, min(rows, ROW_GROUP) * sizeof(StripRow));

  // A group of rows stays in the second-level cache while the weights stream past it.
  const int plans_ahead = rows <= FEW_ROWS;
  for (int64_t item = take_item(counter, work, threads), next = 0; item < work; item = next) {
    if (plans_ahead) next = take_item(counter, work, threads);
    const int64_t group = item / strips, row = rows * group / groups, column = item % strips * strip_width;
    const int height = rows * (group + 1) / groups - row, width = min(strip_width, outputs - column);
    for (int r = 0; r < height; r++)
      start_row(y[r], u ? (const float *)u->data + (row + r) * rank : NULL, u ? (const float *)up->data + column : NULL,
                rank, outputs, width);
    const WeightBlock *w = weights + column / PANEL * blocks;
    const WeightBlock *upcoming = !plans_ahead ? NULL : next < work ? weights + next * strip_width / PANEL * blocks : w;
    const void *activations = (const char *)x->data + row * row_bytes;
    if (isa == ISA_VNNI) strip_vnni(w, activations, blocks, height, ceil_div(width, PANEL), y);
    else strip_avx2(w, upcoming, activations, blocks, height, ceil_div(width, PANEL), y);
    for (int r = 0; r < height; r++) {
      float *out = (float *)result->data + (row + r) * outputs + column;
      int c = 0;
      for (; c + 8 <= width; c += 8) _mm256_storeu_ps(out + c, _mm256_loadu_ps(y[r] + c));
      for (; c < width; c++) out[c] = y[r][c];
    }
    if (!plans_ahead) next = take_item(counter, work, threads);
  }
}

void *rt_round_op(void) { return round_op; }
void *rt_multiply_op(void) { return multiply_op; }
