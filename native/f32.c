// The f32 matrix product of operands in any layout, so that a transposed one is a view and not a copy.

#include "kernel.h"

// A tile's 12 sums stay in registers, a run of panels in the first-level cache, and a group of rows in the second.
enum { TILE_ROWS = 6, RUN = 256, ROW_GROUP = 192 };

AVX2 INLINE void tile(Panel *c, const Panel *a, const float *b, int64_t inner_stride, int64_t outer_stride, int inner,
                      const int rows) {
  __m256 sums[TILE_ROWS][2];
  UNROLL for (int n = 0; n < rows; n++)
    UNROLL for (int half = 0; half < 2; half++) sums[n][half] = _mm256_load_ps(c[n].lane + 8 * half);
  for (int k = 0; k < inner; k++, b += inner_stride) {
    const __m256 low = _mm256_load_ps(a[k].lane), high = _mm256_load_ps(a[k].lane + 8);
    UNROLL for (int n = 0; n < rows; n++) {
      const __m256 factor = _mm256_set1_ps(b[n * outer_stride]);
      sums[n][0] = _mm256_fmadd_ps(low, factor, sums[n][0]);
      sums[n][1] = _mm256_fmadd_ps(high, factor, sums[n][1]);
    }
  }
  UNROLL for (int n = 0; n < rows; n++)
    UNROLL for (int half = 0; half < 2; half++) _mm256_store_ps(c[n].lane + 8 * half, sums[n][half]);
}

AVX2 void add_panel_product(Panel *c, const Panel *a, Strided b, int inner, int outer) {
  for (int n = 0, rows; n < outer; n += rows) {
    // A short tile waits on its own sums, so the last two share what is left.
    const int left = outer - n;
    rows = left <= TILE_ROWS ? left : min(TILE_ROWS, (left + 1) / 2);
    UNROLL for (int height = 1; height <= TILE_ROWS; height++)
      if (height == rows) tile(c + n, a, b.values + n * b.outer_stride, b.inner_stride, b.outer_stride, inner, height);
  }
}

// Turns 8 runs of 8 floats into lanes `first_lane` and on of 8 panels.
AVX2 INLINE void transpose(Panel *to, int first_lane, const float *from, int64_t stride) {
  UNROLL for (int k = 0; k < 8; k += 4) {
    __m256 rows[4];
    UNROLL for (int m = 0; m < 4; m++)
      rows[m] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from + m * stride + k)),
                                     _mm_loadu_ps(from + (m + 4) * stride + k), 1);
    const __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    const __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_store_ps(to[k].lane + first_lane, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_store_ps(to[k + 1].lane + first_lane, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_store_ps(to[k + 2].lane + first_lane, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_store_ps(to[k + 3].lane + first_lane, _mm256_shuffle_ps(high01, high23, 0xEE));
  }
}

AVX2 void pack_panels(Panel *to, Strided from, int inner, int width) {
  if (width < PANEL) memset(to, 0, inner * sizeof(Panel));
  if (from.outer_stride == 1) {
    for (int k = 0; k < inner; k++) copy_floats(to[k].lane, from.values + k * from.inner_stride, width);
    return;
  }
  const int whole_inner = from.inner_stride == 1 ? inner / 8 * 8 : 0, whole_width = width / 8 * 8;
  for (int m = 0; m < whole_width; m += 8)
    for (int k = 0; k < whole_inner; k += 8)
      transpose(to + k, m, from.values + m * from.outer_stride + k, from.outer_stride);
  for (int m = 0; m < width; m++)
    for (int k = m < whole_width ? whole_inner : 0; k < inner; k++)
      to[k].lane[m] = from.values[k * from.inner_stride + m * from.outer_stride];
}

INLINE Strided corner(const Tensor *t, int64_t inner, int64_t outer) {
  const int64_t inner_stride = t->nb[0] / sizeof(float), outer_stride = t->nb[1] / sizeof(float);
  return (Strided){(const float *)t->data + inner * inner_stride + outer * outer_stride, inner_stride, outer_stride};
}

// Sources: the counter; a, f32 [K, M]; b, f32 [K, N]. Result: f32 [M, N].
AVX2 static void product_op(Tensor *result, int thread, int threads, void *userdata) {
  (void)thread, (void)userdata;
  const Tensor *counter = result->src[0], *a = result->src[1], *b = result->src[2];
  const int64_t inner = a->ne[0], outputs = result->ne[0], rows = result->ne[1], panels = ceil_div(outputs, PANEL);
  // An adapter's few outputs are one panel, so there the rows must give every thread some work.
  const int64_t groups = ceil_div(rows, panels < threads ? ROW_GROUP / 4 : ROW_GROUP), work = groups * panels;
  Panel packed[RUN], part[ROW_GROUP], sums[ROW_GROUP];
  for (int64_t item; (item = take_item(counter, work, threads)) < work;) {
    const int64_t group = item / panels, row = rows * group / groups, column = item % panels * PANEL;
    const int height = rows * (group + 1) / groups - row, width = min(PANEL, outputs - column);
    memset(sums, 0, height * sizeof(Panel));
    for (int64_t start = 0; start < inner; start += RUN) {
      const int count = min(RUN, inner - start);
      pack_panels(packed, corner(a, start, column), count, width);
      // Each run is summed from zero, or a sum over a whole vocabulary would lose its small terms.
      memset(part, 0, height * sizeof(Panel));
      add_panel_product(part, packed, corner(b, start, row), count, height);
      for (int n = 0; n < height; n++)
        for (int m = 0; m < PANEL; m++) sums[n].lane[m] += part[n].lane[m];
    }
    for (int n = 0; n < height; n++)
      copy_floats((float *)result->data + (row + n) * outputs + column, sums[n].lane, width);
  }
}

void *rt_product_op(void) { return product_op; }
