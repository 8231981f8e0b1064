// The f32 matrix product of operands in any layout, so that a transposed one is a view and not a copy.

#include "kernel.h"

// A tile's sums stay in registers, runs of panels in the first-level cache, and a group of rows in the second.
enum { RUN = 128, ROW_GROUP = 192 };

INLINE void tile(Runs c, Runs a, const int runs, Strided b, int inner, const int rows, int adds) {
  Floats sums[F32_ROWS][F32_PANELS * PARTS];
  UNROLL for (int n = 0; n < rows; n++)
    UNROLL for (int v = 0; v < runs * PARTS; v++)
      sums[n][v] = adds ? c.first[v / PARTS * c.stride + n].part[v % PARTS] : splat(0);
  for (int k = 0; k < inner; k++, b.values += b.inner_stride) {
    Floats column[F32_PANELS * PARTS];
    UNROLL for (int v = 0; v < runs * PARTS; v++) column[v] = a.first[v / PARTS * a.stride + k].part[v % PARTS];
    UNROLL for (int n = 0; n < rows; n++)
      UNROLL for (int v = 0; v < runs * PARTS; v++)
        sums[n][v] = fmadd(column[v], splat(b.values[n * b.outer_stride]), sums[n][v]);
  }
  UNROLL for (int n = 0; n < rows; n++)
    UNROLL for (int v = 0; v < runs * PARTS; v++) c.first[v / PARTS * c.stride + n].part[v % PARTS] = sums[n][v];
}

INLINE void tiles(Runs c, Runs a, const int runs, Strided b, int inner, int outer, int adds) {
  static const int heights[] = {F32_ROWS, 4, 2, 1};
  UNROLL for (int i = 0; i < 4; i++)
    for (; outer >= heights[i]; outer -= heights[i], c.first += heights[i], b.values += heights[i] * b.outer_stride)
      tile(c, a, runs, b, inner, heights[i], adds);
}

void panel_product(Runs c, Runs a, int runs, Strided b, int inner, int outer, int adds) {
  for (int taken; runs > 0; runs -= taken, c.first += taken * c.stride, a.first += taken * a.stride) {
    // A narrow tile waits on its loads, so the last two share what is left.
    taken = runs <= F32_PANELS ? runs : min(F32_PANELS, (runs + 1) / 2);
    UNROLL for (int width = 1; width <= F32_PANELS; width++)
      if (width == taken) tiles(c, a, width, b, inner, outer, adds);
  }
}

void gather_panels(Panel *to, const float *const rows[PANEL], int64_t first, int inner, int width) {
  const int whole = inner / LANES * LANES;
  for (int lane = 0; lane < PANEL; lane += LANES) {
    for (int k = 0; k < whole; k += LANES) {
      Floats v[LANES];
      UNROLL for (int m = 0; m < LANES; m++) v[m] = lane + m < width ? load(rows[lane + m] + first + k) : splat(0);
      transpose(v);
      UNROLL for (int i = 0; i < LANES; i++) to[k + i].part[lane / LANES] = v[i];
    }
  }
  for (int k = whole; k < inner; k++)
    for (int m = 0; m < PANEL; m++) to[k].lane[m] = m < width ? rows[m][first + k] : 0;
}

void pack_panels(Panel *to, Strided from, int inner, int width) {
  if (from.outer_stride == 1) {
    for (int k = 0; k < inner; k++)
      UNROLL for (int part = 0; part < PARTS; part++)
        to[k].part[part] = load_some(from.values, k * from.inner_stride + part * LANES, width - part * LANES, F32);
  } else if (from.inner_stride == 1) {
    const float *rows[PANEL];
    for (int m = 0; m < PANEL; m++) rows[m] = from.values + min(m, width - 1) * from.outer_stride;
    gather_panels(to, rows, 0, inner, width);
  } else {
    for (int k = 0; k < inner; k++)
      for (int m = 0; m < PANEL; m++)
        to[k].lane[m] = m < width ? from.values[k * from.inner_stride + m * from.outer_stride] : 0;
  }
}

void unpack_panels(float *rows, int64_t stride, const Panel *from, int inner, int width) {
  const int whole = inner / LANES * LANES;
  for (int lane = 0; lane < width; lane += LANES) {
    for (int k = 0; k < whole; k += LANES) {
      Floats v[LANES];
      UNROLL for (int i = 0; i < LANES; i++) v[i] = from[k + i].part[lane / LANES];
      transpose(v);
      UNROLL for (int m = 0; m < LANES; m++)
        if (lane + m < width) store(rows + (lane + m) * stride + k, v[m]);
    }
  }
  for (int m = 0; m < width; m++)
    for (int k = whole; k < inner; k++) rows[m * stride + k] = from[k].lane[m];
}

INLINE Strided corner(const Tensor *t, int axis, int64_t inner, int64_t outer) {
  const int64_t inner_stride = t->nb[axis] / sizeof(float), outer_stride = t->nb[!axis] / sizeof(float);
  return (Strided){(const float *)t->data + inner * inner_stride + outer * outer_stride, inner_stride, outer_stride};
}

// Sources: the counter; a, f32 [K, M]; b, f32 [K, N]. Result: their product times the settings' number, f32 [M, N].
// In mode 1 they are [M, K] and [N, K].
OP(product) {
  enum { WIDTH = F32_PANELS * PANEL };
  const Tensor *counter = result->src[0], *a = result->src[1], *b = result->src[2];
  const int axis = settings_of(userdata).mode;
  const int64_t inner = a->ne[axis], outputs = result->ne[0], rows = result->ne[1], strips = ceil_div(outputs, WIDTH);
  // An adapter's few outputs are one strip, so there the rows must give every thread some work.
  const int64_t groups = ceil_div(rows, strips < threads ? ROW_GROUP / 4 : ROW_GROUP), work = groups * strips;
  const float factor = settings_of(userdata).number;
  Panel packed[F32_PANELS][RUN], part[F32_PANELS][ROW_GROUP], sums[F32_PANELS][ROW_GROUP];
  for (int64_t item; (item = take_item(counter, work, threads)) < work;) {
    const int64_t row = ceil_div(rows, groups * F32_ROWS) * F32_ROWS * (item / strips), column = item % strips * WIDTH;
    const int height = min(ceil_div(rows, groups * F32_ROWS) * F32_ROWS, rows - row);
    const int width = min(WIDTH, outputs - column), runs = ceil_div(width, PANEL);
    for (int64_t start = 0; start < inner && height > 0; start += RUN) {
      const int count = min(RUN, inner - start);
      for (int p = 0; p < runs; p++)
        pack_panels(packed[p], corner(a, axis, start, column + p * PANEL), count, min(PANEL, width - p * PANEL));
      // Each run is summed from zero, or a sum over a whole vocabulary would lose its small terms.
      const Runs to = {start ? part[0] : sums[0], ROW_GROUP};
      panel_product(to, (Runs){packed[0], RUN}, runs, corner(b, axis, start, row), count, height, 0);
      for (int p = 0; start && p < runs; p++)
        for (int n = 0; n < height; n++)
          UNROLL for (int v = 0; v < PARTS; v++) sums[p][n].part[v] += part[p][n].part[v];
    }
    for (int n = 0; n < height; n++)
      for (int m = 0; m < width; m += LANES)
        store_some((float *)result->data + (row + n) * outputs + column + m,
                   load(sums[m / PANEL][n].lane + m % PANEL) * factor, width - m);
  }
}
