// Ops that read a row and write a row. Each does in one pass what takes ggml several. Widths are multiples of 16.

#include "activations.h"
#include "kernel.h"

#define EACH_VECTOR(at, width) for (int64_t at = 0; at < (width); at += LANES)

// Σ term over a row, where the term is a vector at `at`.
#define SUM(at, width, term)                                                       \
  ({                                                                               \
    Panel sums = {0};                                                              \
    for (int64_t start = 0; start < (width); start += PANEL)                       \
      UNROLL for (int64_t at = start; at < start + PANEL; at += LANES)             \
        sums.part[(at - start) / LANES] += (term);                                 \
    sum_lanes(sums);                                                               \
  })

INLINE float *row_of(const Tensor *t, int64_t row) { return t ? (float *)t->data + row * t->ne[0] : NULL; }

// The unit row is (x - mean) · inverse. The settings give epsilon, and whether the mean is taken off.
typedef struct {
  float mean, inverse;
} Moments;

INLINE Moments moments_of(const float *x, int64_t width, Settings settings) {
  const float mean = settings.mode ? SUM(i, width, load(x + i)) / width : 0;
  const float variance = SUM(i, width, (load(x + i) - mean) * (load(x + i) - mean)) / width;
  return (Moments){mean, 1 / __builtin_sqrtf(variance + settings.number)};
}

// Sources: x; the weight; optionally a bias. Result: unit · weight + bias.
OP(norm) {
  const float *weight = result->src[1]->data, *bias = data_of(result->src[2]);
  const int64_t width = result->ne[0];
  EACH_OWN(row, rows_of(result)) {
    const float *x = row_of(result->src[0], row);
    float *y = row_of(result, row);
    const Moments m = moments_of(x, width, settings_of(userdata));
    EACH_VECTOR(i, width) {
      fetch(x + 2 * width + i, 1);
      const Floats scaled = (load(x + i) - m.mean) * m.inverse * load(weight + i);
      store(y + i, bias ? scaled + load(bias + i) : scaled);
    }
  }
}

// Sources: x; the weight; the result's gradient; optionally an earlier gradient of x, to add to.
// With g = gradient · weight, the result is inverse · (g - mean(g) - unit · mean(g · unit)). RMS norm has no mean(g).
OP(norm_back) {
  const float *weight = result->src[1]->data;
  const Settings settings = settings_of(userdata);
  const int64_t width = result->ne[0];
  EACH_OWN(row, rows_of(result)) {
    const float *x = row_of(result->src[0], row), *dy = row_of(result->src[2], row);
    const float *earlier = row_of(result->src[3], row);
    float *dx = row_of(result, row);
    const Moments m = moments_of(x, width, settings);
#define G(i) (load(dy + i) * load(weight + i))
#define UNIT(i) ((load(x + i) - m.mean) * m.inverse)
    const float mean = settings.mode ? SUM(i, width, G(i)) / width : 0, along = SUM(i, width, G(i) * UNIT(i)) / width;
    EACH_VECTOR(i, width) {
      fetch(x + 2 * width + i, 1);
      fetch(dy + 2 * width + i, 1);
      const Floats own = (G(i) - mean - UNIT(i) * along) * m.inverse;
      store(dx + i, earlier ? own + load(earlier + i) : own);
    }
  }
}

// Sources: x; optionally a factor. Result: f(x) · factor, for the activation f in the settings' mode.
OP(activate) {
  const Activation activation = settings_of(userdata).mode;
  EACH_OWN(row, rows_of(result)) {
    const float *x = row_of(result->src[0], row), *factor = row_of(result->src[1], row);
    float *y = row_of(result, row);
    EACH_VECTOR(i, result->ne[0]) {
      const Floats value = activate(load(x + i), activation);
      store(y + i, factor ? value * load(factor + i) : value);
    }
  }
}

// Sources: gate; value; the gradient of silu(gate) · value. Result: the gate's gradient, and below it the value's.
OP(swiglu_back) {
  const int64_t rows = rows_of(result) / 2;
  EACH_OWN(row, rows) {
    const float *gate = row_of(result->src[0], row), *value = row_of(result->src[1], row);
    const float *dy = row_of(result->src[2], row);
    float *d_gate = row_of(result, row), *d_value = row_of(result, rows + row);
    EACH_VECTOR(i, result->ne[0]) {
      const Floats x = load(gate + i), s = sigmoid(x), scaled = s * load(dy + i);
      store(d_gate + i, scaled * load(value + i) * fmadd(x, 1 - s, splat(1)));
      store(d_value + i, scaled * x);
    }
  }
}

// Sources: x, [size, heads, tokens]; each token's cosines and then its sines, [size, tokens]. The settings' number is
// 1, or -1 to turn back. Coordinates i and i + size / 2 are a pair.
OP(rope) {
  const int64_t half = result->ne[0] / 2, heads = result->ne[1];
  const float direction = settings_of(userdata).number;
  EACH_OWN(token, result->ne[2]) {
    const float *angles = row_of(result->src[1], token), *x = row_of(result->src[0], token * heads);
    float *y = row_of(result, token * heads);
    for (int64_t head = 0; head < heads; head++, x += 2 * half, y += 2 * half) {
      EACH_VECTOR(i, half) {
        const Floats a = load(x + i), b = load(x + half + i);
        const Floats cosine = load(angles + i), sine = load(angles + half + i) * direction;
        store(y + i, a * cosine - b * sine);
        store(y + half + i, a * sine + b * cosine);
      }
    }
  }
}
