// The 8-bit matrix product, with what follows it in a layer, so that its result goes to memory once.

#include "activations.h"
#include "q8.h"

// A group of slots stays in the second-level cache while the weights stream past, and its sums in the first.
enum { GROUP_PANELS = 6, GROUP = GROUP_PANELS * PANEL, BLOCKS_AHEAD = 4, RANK_RUN = 64 };

typedef Panel Sums[STRIP / PANEL][GROUP];

INLINE void tile(Sums y, int first_slot, const Weights *w, const Floats scales[STRIP_VECTORS], const RowBlock *x,
                 int first_row, const int rows) {
  UNROLL for (int first = 0; first < STRIP_VECTORS; first += TILE_VECTORS) {
    Ints sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++)
      UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = splat_int(x->start[first_row + r]);
    add_dots(sums, w, first, x->words, first_row, rows);
    UNROLL for (int r = 0; r < rows; r++) {
      const Floats scale = splat(x->scale[first_row + r]), shift = splat(x->shift[first_row + r]);
      UNROLL for (int v = first; v < first + TILE_VECTORS; v++) {
        Floats *total = &y[v / PARTS][first_slot + first_row + r].part[v % PARTS];
        *total = fmadd(fmadd((Floats)sums[r][v - first], scale, shift), scales[v], *total);
      }
    }
  }
}

// The first row of a strip in the result, and in the tensor that joins it, if there is one.
typedef struct {
  const float *result, *other;
  int64_t stride;
} Ends;

// `upcoming` is the strip that this thread will sum next. Memory is asked for a little at a time, among the tiles,
// since the processor stalls once it waits for a dozen lines.
static __attribute__((noinline)) void sum_strip(Sums y, const WeightBlock *strip, const WeightBlock *upcoming,
                                                const RowBlock *x, int64_t blocks, int slots, Ends ends) {
  const int panels = ceil_div(slots, PANEL), bytes_per_panel = ceil_div(sizeof *strip / CACHE_LINE, panels) * CACHE_LINE;
  int rows_to_fetch = slots;
  for (int64_t b = 0; b < blocks; b++) {
    const int64_t ahead = b + BLOCKS_AHEAD;
    const char *wanted = (const char *)(ahead < blocks ? strip + ahead : upcoming + (ahead - blocks));
    Weights w;
    Floats scales[STRIP_VECTORS];
    prepare(&w, strip[b].words);
    UNROLL for (int part = 0; part < PARTS; part++) {
      const Bits both = (Bits)load(strip[b].scales + part * LANES);
      scales[part] = (Floats)(both << 16);
      scales[PARTS + part] = (Floats)(both & 0xFFFF0000);
    }
    for (int first = 0; first < slots; first += PANEL) {
      fetch(wanted, bytes_per_panel);
      wanted += bytes_per_panel;
      const RowBlock *block = x + first / PANEL * blocks + b;
      const int rows = min(PANEL, slots - first);
      int row = 0;
      for (; row + TILE_ROWS <= rows; row += TILE_ROWS) {
        if (row == PANEL / 2 && rows_to_fetch-- > 0) {
          fetch(ends.result, STRIP * sizeof(float));
          ends.result += ends.stride;
          if (ends.other) fetch(ends.other, STRIP * sizeof(float)), ends.other += ends.stride;
        }
        tile(y, first, &w, scales, block, row, TILE_ROWS);
      }
      for (; row < rows; row += LEAST_ROWS) tile(y, first, &w, scales, block, row, LEAST_ROWS);
    }
  }
}

// Leaves one sum for each row, and counts them.
static int join_slots(Sums y, const int32_t *slots, int count) {
  int rows = 0;
  for (int slot = 0; slot < count; slot++) {
    if (slots[slot] == EMPTY) continue;
    rows += slots[slot] != REMAINDER;
    UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
      Floats *to = &y[v / PARTS][rows - 1].part[v % PARTS], from = y[v / PARTS][slot].part[v % PARTS];
      *to = slots[slot] == REMAINDER ? *to + from : from;
    }
  }
  return rows;
}

static void add_adapter(Sums y, const Tensor *u, const Tensor *up, int64_t row, int rows, int64_t column, int width) {
  const int64_t rank = u->ne[0], outputs = up->ne[0];
  const int runs = ceil_div(width, PANEL);
  Panel packed[STRIP / PANEL][RANK_RUN];
  for (int64_t k = 0; k < rank; k += RANK_RUN) {
    const int count = min(RANK_RUN, rank - k);
    for (int p = 0; p < runs; p++) {
      const Strided from = {(const float *)up->data + k * outputs + column + p * PANEL, outputs, 1};
      pack_panels(packed[p], from, count, min(PANEL, width - p * PANEL));
    }
    const Strided factors = {(const float *)u->data + row * rank + k, 1, rank};
    panel_product((Runs){y[0], GROUP}, (Runs){packed[0], RANK_RUN}, runs, factors, count, rows, 1);
  }
}

// Sources: the counter; packed weights W; rounded rows x; and optionally their slots; u, f32 [rank, rows], with up,
// f32 [outputs, rank]; a bias; and `other`, of the result's shape. The settings' mode is an activation f, and its
// number is 1 if `other` is a factor. Result: f(W x + up u + bias) plus or times `other`, f32 [outputs, rows].
OP(multiply) {
  const Tensor *counter = result->src[0], *x = result->src[2], *u = result->src[4], *up = result->src[5];
  const WeightBlock *weights = result->src[1]->data;
  const int32_t *slots = data_of(result->src[3]);
  const float *bias = data_of(result->src[6]), *other = data_of(result->src[7]);
  const Settings settings = settings_of(userdata);
  const int64_t outputs = result->ne[0], count = slots ? result->src[3]->ne[0] : result->ne[1];
  const int64_t blocks = x->ne[0] / sizeof(RowBlock), panels = x->ne[1];
  const int64_t strips = ceil_div(outputs, STRIP), groups = ceil_div(panels, GROUP_PANELS), work = groups * strips;
  Sums y;

  for (int64_t item = take_item(counter, work, threads), next; item < work; item = next) {
    next = take_item(counter, work, threads);
    const int64_t group = item / strips, panel = panels * group / groups, column = item % strips * STRIP;
    const int64_t first = panel * PANEL, row = slots ? slots[first] : first, corner = row * outputs + column;
    const int height = min(count, panels * (group + 1) / groups * PANEL) - first, width = min(STRIP, outputs - column);
    float *out = (float *)result->data + corner;
    for (int p = 0; p < STRIP / PANEL; p++) memset(y[p], 0, ceil_div(height, LEAST_ROWS) * LEAST_ROWS * sizeof(Panel));
    sum_strip(y, weights + item % strips * blocks, weights + next % strips * blocks,
              (const RowBlock *)x->data + panel * blocks, blocks, height, (Ends){out, other ? other + corner : NULL, outputs});

    const int rows = slots ? join_slots(y, slots + first, height) : height;
    if (u) add_adapter(y, u, up, row, rows, column, width);
    for (int r = 0; r < rows; r++) {
      UNROLL for (int m = 0; m < STRIP; m += LANES) {
        Floats v = load(y[m / PANEL][r].lane + m % PANEL);
        if (bias) v += load_some(bias, column + m, width - m, F32);
        v = activate(v, settings.mode);
        if (other) {
          const Floats given = load_some(other, corner + r * outputs + m, width - m, F32);
          v = settings.number ? v * given : v + given;
        }
        store_some(out + r * outputs + m, v, width - m);
      }
    }
  }
}
