// The 8-bit matrix product, with what follows it in a layer, so that its result goes to memory once.

#include "activations.h"
#include "q8.h"

// A group of slots stays in the second-level cache while the weights stream past, and its sums in the first.
enum { GROUP_PANELS = 8, GROUP = GROUP_PANELS * PANEL, RANK_RUN = 64 };

typedef Panel Sums[STRIP_PANELS][GROUP];

// Memory that will be needed soon. It is asked for a little at a time, since the processor stalls once it waits for a
// dozen lines. Weights come in a few streams, which together are a fifth faster than one.
enum { STREAMS = 4 };

typedef struct {
  const char *weights;
  int stream_bytes, fetched, step; // each pair of blocks of each tile asks for `step` more of each stream
  // Rows of the strip in the result, and in the tensor that joins it, if there is one.
  const float *result, *other;
  int64_t stride;
  int rows;
} Wanted;

INLINE void fetch_some(Wanted *wanted, int with_row) {
  for (const int end = min(wanted->stream_bytes, wanted->fetched + wanted->step); wanted->fetched < end;
       wanted->fetched += CACHE_LINE)
    UNROLL for (int s = 0; s < STREAMS; s++) fetch(wanted->weights + s * wanted->stream_bytes + wanted->fetched, 1);
  if (!with_row || wanted->rows-- <= 0) return;
  fetch(wanted->result, STRIP * sizeof(float));
  wanted->result += wanted->stride;
  if (!wanted->other) return;
  fetch(wanted->other, STRIP * sizeof(float));
  wanted->other += wanted->stride;
}

// A run of a strip's blocks.
typedef struct {
  const WeightPair *pairs;
  int blocks, is_first;
  Weights prepared[RUN_BLOCKS];
} Run;

INLINE void tile(Sums y, int slot, const Run *run, const RowBlock *x, const int rows, Wanted *wanted) {
  const int row = slot % PANEL;
  UNROLL for (int first = 0; first < STRIP_VECTORS; first += TILE_VECTORS) {
    Floats totals[TILE_ROWS][TILE_VECTORS];
#define EACH_SUM UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < TILE_VECTORS; v++)
#define STORED y[(first + v) / PARTS][slot + r].part[(first + v) % PARTS]
    EACH_SUM totals[r][v] = run->is_first ? splat(0) : STORED;
    for (int pair = 0; 2 * pair < run->blocks; pair++) {
      if (first == 0) fetch_some(wanted, pair < rows);
      UNROLL for (int second = 0; second < 2; second++) {
        const int b = 2 * pair + second;
        if (b == run->blocks) break;
        Ints sums[TILE_ROWS][TILE_VECTORS];
        EACH_SUM sums[r][v] = splat_int(x[b].start[row + r]);
        add_dots(sums, run->prepared + b, first, x[b].words, row, rows);
        EACH_SUM {
          const Floats dot = fmadd((Floats)sums[r][v], splat(x[b].scale[row + r]), splat(x[b].shift[row + r]));
          const Bits scales = (Bits)load(run->pairs[pair].scales + (first + v) * LANES);
          totals[r][v] = fmadd(dot, (Floats)scale_bits(scales, second), totals[r][v]);
        }
      }
    }
    EACH_SUM STORED = totals[r][v];
  }
}

// `upcoming` is the strip that this thread will sum next.
static __attribute__((noinline)) void sum_strip(Sums y, const WeightPair *strip, const WeightPair *upcoming,
                                                const RowBlock *x, int64_t blocks, int slots, Wanted wanted) {
  const int64_t pairs = ceil_div(blocks, 2), runs = ceil_div(pairs, RUN_BLOCKS / 2);
  const int tiles = slots / TILE_ROWS + ceil_div(slots % TILE_ROWS, 2);
  Run run;
  for (int64_t i = 0; i < runs; i++) {
    const int64_t first = pairs * i / runs, end = pairs * (i + 1) / runs;
    run.pairs = strip + first, run.blocks = min(2 * end, blocks) - 2 * first, run.is_first = i == 0;
    const int64_t next = (i + 1) % runs, next_pairs = pairs * (next + 1) / runs - pairs * next / runs;
    wanted.weights = (const char *)(next ? strip + end : upcoming);
    wanted.stream_bytes = ceil_div(next_pairs * sizeof *strip, STREAMS * CACHE_LINE) * CACHE_LINE;
    wanted.fetched = 0, wanted.step = ceil_div(wanted.stream_bytes, (end - first) * tiles);
    for (int b = 0; b < run.blocks; b++) prepare(run.prepared + b, run.pairs[b / 2].words[b % 2]);
    int slot = 0;
#define TILE(rows) tile(y, slot, &run, x + slot / PANEL * blocks + 2 * first, rows, &wanted), slot += rows
    while (slot + TILE_ROWS <= slots) TILE(TILE_ROWS);
    if (TILE_ROWS > 2 && slot + 2 <= slots) TILE(2);
    if (slot < slots) TILE(LEAST_ROWS);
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
  Panel packed[STRIP_PANELS][RANK_RUN];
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

// Taking a ticket waits for every store before it, so all but the last few items go four to a ticket.
INLINE int64_t next_item(const Tensor *counter, int64_t item, int64_t work, int threads) {
  const int64_t fours = work > 4 * threads ? work / 4 - threads : 0;
  if (item >= 0 && item < 4 * fours && item % 4 < 3) return item + 1;
  const int64_t ticket = take_item(counter, work - 3 * fours, threads);
  return ticket + 3 * min(ticket, fours);
}

// Sources: the counter; packed weights W; rounded rows x; and optionally their slots; u, f32 [rank, rows], with up,
// f32 [outputs, rank]; a bias; and `other`, of the result's shape. The settings' mode is an activation f, and its
// number is 1 if `other` is a factor. Result: f(W x + up u + bias) plus or times `other`, f32 [outputs, rows].
OP(multiply) {
  const Tensor *counter = result->src[0], *x = result->src[2], *u = result->src[4], *up = result->src[5];
  const WeightPair *weights = result->src[1]->data;
  const int32_t *slots = data_of(result->src[3]);
  const float *bias = data_of(result->src[6]), *other = data_of(result->src[7]);
  const Settings settings = settings_of(userdata);
  const int64_t outputs = result->ne[0], count = slots ? result->src[3]->ne[0] : result->ne[1];
  const int64_t blocks = x->ne[0] / sizeof(RowBlock), pairs = ceil_div(blocks, 2), panels = x->ne[1];
  const int64_t strips = ceil_div(outputs, STRIP), groups = ceil_div(panels, GROUP_PANELS), work = groups * strips;
  Sums y;

  for (int64_t item = next_item(counter, -1, work, threads), next; item < work; item = next) {
    next = next_item(counter, item, work, threads);
    const int64_t group = item / strips, panel = panels * group / groups, column = item % strips * STRIP;
    const int64_t first = panel * PANEL, row = slots ? slots[first] : first, corner = row * outputs + column;
    const int height = min(count, panels * (group + 1) / groups * PANEL) - first, width = min(STRIP, outputs - column);
    float *out = (float *)result->data + corner;
    const Wanted wanted = {.result = out, .other = other ? other + corner : NULL, .stride = outputs, .rows = height};
    sum_strip(y, weights + item % strips * pairs, weights + next % strips * pairs,
              (const RowBlock *)x->data + panel * blocks, blocks, height, wanted);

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
