// Rounding to 8 bits. A few activations are far larger than the rest, and would leave the others of their block only a
// few levels. So a block of either operand is first rotated by a Hadamard matrix, which spreads a large value over all
// 32 places and leaves the product as it was. A lane is a row or an output, so no step works across lanes.

#include "q8.h"

// Fixed random signs, or a block of like values would turn into one large value.
static const uint32_t FLIPPED = 0x9E3779B9;

// The stages of the transform among `count` vectors.
INLINE void butterflies(Floats *v, const int count) {
  UNROLL for (int distance = 1; distance < count; distance *= 2) {
    UNROLL for (int i = 0; i < count; i++) {
      if (i & distance) continue;
      const Floats a = v[i], b = v[i + distance];
      v[i] = a + b;
      v[i + distance] = a - b;
    }
  }
}

// Twice, it multiplies by 32. It goes in two passes that fit the registers.
INLINE void hadamard(Floats to[BLOCK], const Panel from[BLOCK], int part, const uint32_t flipped) {
  UNROLL for (int first = 0; first < BLOCK; first += 8) {
    Floats v[8];
    UNROLL for (int i = 0; i < 8; i++)
      v[i] = flipped >> (first + i) & 1 ? -from[first + i].part[part] : from[first + i].part[part];
    butterflies(v, 8);
    UNROLL for (int i = 0; i < 8; i++) to[first + i] = v[i];
  }
  UNROLL for (int first = 0; first < 8; first++) {
    Floats v[4];
    UNROLL for (int i = 0; i < 4; i++) v[i] = to[first + 8 * i];
    butterflies(v, 4);
    UNROLL for (int i = 0; i < 4; i++) to[first + 8 * i] = v[i];
  }
}

// Rounds to -127..127, in the low 16 bits of `q`, and returns the scale. That is rounded up to bf16, which has the
// range of f32, so tiny gradients do not underflow. NaN and infinity reach it, or a broken run would look healthy.
INLINE Floats round_block(Ints q[BLOCK], const Floats v[BLOCK]) {
  Ints peaks[4] = {0};
  UNROLL for (int i = 0; i < BLOCK; i++) peaks[i % 4] = larger_ints(peaks[i % 4], (Ints)magnitude(v[i]));
  const Floats peak = (Floats)larger_ints(larger_ints(peaks[0], peaks[1]), larger_ints(peaks[2], peaks[3]));
  const Floats bounded = choose(peak == peak, peak, splat(__builtin_inff()));
  const Floats scale = (Floats)(((Bits)(bounded / 127) + 0xFFFF) & 0xFFFF0000);
  const Floats inverse = choose(scale > 1e-36f, 1 / scale, splat(0));
  UNROLL for (int i = 0; i < BLOCK; i++) q[i] = (Ints)fmadd(v[i], inverse, splat(ROUNDER));
  return scale;
}

// ---- Weights ----

size_t rt_weight_bytes(int64_t inputs, int64_t outputs) {
  return ceil_div(inputs, 2 * BLOCK) * ceil_div(outputs, STRIP) * sizeof(WeightPair);
}

// Packs one block of 16 outputs, from `column` of the strip on. The first block of a pair is packed first.
static void pack_block(WeightPair *pair, int second, int column, Strided from) {
  Panel columns[BLOCK];
  pack_panels(columns, from, BLOCK, PANEL);
  for (int part = 0; part < PARTS; part++, column += LANES) {
    Floats v[BLOCK];
    Ints q[BLOCK];
    hadamard(v, columns, part, FLIPPED);
    const Bits scale = (Bits)(round_block(q, v) / BLOCK) & 0xFFFF0000;
    store(pair->scales + column, (Floats)(second ? scale | (Bits)load(pair->scales + column) : scale >> 16));
    UNROLL for (int step = 0; step < STEPS; step++)
      store(pair->words[second][step] + column, (Floats)((Bits)to_word(q + 4 * step) ^ WEIGHT_ZERO * 0x01010101u));
  }
}

// Packs `rows` rows of a stored matrix, from row `first` on, which is a multiple of 32. Edges get zeros.
void rt_pack(const void *values, int type, int64_t first, int64_t rows, int64_t inputs, int64_t outputs, int transposed,
             WeightPair *packed) {
  const int64_t width = transposed ? outputs : inputs, pairs = ceil_div(inputs, 2 * BLOCK);
  _Alignas(CACHE_LINE) float square[BLOCK][BLOCK];
  for (int64_t row = 0; row < rows; row += BLOCK) {
    for (int64_t column = 0; column < width; column += BLOCK) {
      for (int i = 0; i < BLOCK; i++) {
        const int64_t at = (row + i) * width + column, left = row + i < rows ? width - column : 0;
        UNROLL for (int j = 0; j < BLOCK; j += LANES) store(square[i] + j, load_some(values, at + j, left - j, type));
      }
      const int64_t block = (transposed ? first + row : column) / BLOCK;
      const int64_t first_output = transposed ? column : first + row;
      for (int64_t at = 0, output; at < BLOCK && (output = first_output + at) < outputs; at += PANEL)
        pack_block(packed + output / STRIP * pairs + block / 2, block % 2, output % STRIP,
                   transposed ? (Strided){square[0] + at, BLOCK, 1} : (Strided){square[at], 1, BLOCK});
    }
  }
}

// Sources: packed weights; outputs, i32. Result: the weights of those outputs, f32 [inputs, rows].
OP(look_up) {
  const int32_t *ids = result->src[1]->data;
  const int64_t inputs = result->ne[0], rows = result->ne[1], blocks = ceil_div(inputs, BLOCK);
  EACH_OWN(item, ceil_div(rows, LANES) * blocks) {
    const int64_t row = item / blocks * LANES, block = item % blocks, start = block * BLOCK;
    const int count = min(LANES, rows - row);
    Panel rotated[BLOCK] = {0};
    for (int m = 0; m < count; m++) {
      const int id = ids[row + m], column = id % STRIP;
      const WeightPair *pair = (const WeightPair *)result->src[0]->data + id / STRIP * ceil_div(blocks, 2) + block / 2;
      const float scale = ((Floats)scale_bits((Bits)splat_int(pair->scales[column]), block % 2))[0];
      for (int i = 0; i < BLOCK; i++)
        rotated[i].lane[m] = scale * (int8_t)(pair->words[block % 2][i / 4][column] >> i % 4 * 8 ^ WEIGHT_ZERO);
    }
    Floats v[BLOCK];
    hadamard(v, rotated, 0, 0);
    for (int m = 0; m < count; m++)
      for (int i = 0; i < min(BLOCK, inputs - start); i++)
        ((float *)result->data)[(row + m) * inputs + start + i] = FLIPPED >> i & 1 ? -v[i][m] : v[i][m];
  }
}

// ---- Activations ----

size_t rt_panel_bytes(int64_t inputs) { return ceil_div(inputs, BLOCK) * sizeof(RowBlock); }

// `remainders` has all bits set in each lane that holds one, or is NULL if none does.
static void round_rows(RowBlock *block, const Panel columns[BLOCK], int width, const int32_t *remainders) {
  for (int lane = 0; lane < width; lane += LANES) {
    Floats v[BLOCK];
    Ints q[BLOCK];
    hadamard(v, columns, lane / LANES, FLIPPED);
    Floats scale = round_block(q, v);
    if (remainders) {
      const Floats taken = choose((Ints)load(remainders + lane), -scale, splat(0));
      UNROLL for (int i = 0; i < BLOCK; i++) v[i] = fmadd((Floats)q[i] - ROUNDER, taken, v[i]);
      scale = round_block(q, v);
    }
    store(block->start + lane, (Floats)(ROUNDER_BITS - store_rows(block->words, lane, q)));
    store(block->scale + lane, scale);
    store(block->shift + lane, scale * -ROUNDER);
  }
}

// Sources: x, f32 [inputs, rows]; optionally the slots, i32. Result: a run of blocks for each panel of slots.
OP(round) {
  const Tensor *x = result->src[0];
  const int32_t *slots = data_of(result->src[1]);
  const int64_t inputs = x->ne[0], count = slots ? result->src[1]->ne[0] : x->ne[1], blocks = ceil_div(inputs, BLOCK);
  const float *rows[PANEL];
  int32_t remainders[PANEL] = {0};
  int64_t current = -1;
  int width = 0, has_remainder = 0;
  EACH_OWN(item, result->ne[1] * blocks) {
    const int64_t panel = item / blocks, start = item % blocks * BLOCK;
    if (panel != current) {
      current = panel, width = min(PANEL, count - panel * PANEL), has_remainder = 0;
      for (int m = 0; m < width; m++) {
        const int64_t slot = slots ? slots[panel * PANEL + m] : panel * PANEL + m;
        rows[m] = slot < 0 ? rows[m - 1] : (const float *)x->data + slot * inputs;
        has_remainder |= remainders[m] = -(slot == REMAINDER);
      }
    }
    // The next panel's rows are one run of memory, which arrives faster in order.
    fetch(rows[width - 1] + inputs + start * PANEL, count > PANEL ? BLOCK * sizeof(Panel) : 0);
    Panel columns[BLOCK];
    const int length = min(BLOCK, inputs - start);
    gather_panels(columns, rows, start, length, width);
    if (length < BLOCK) memset(columns + length, 0, (BLOCK - length) * sizeof(Panel));
    round_rows((RowBlock *)result->data + item, columns, width, has_remainder ? remainders : NULL);
  }
}
