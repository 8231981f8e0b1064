// Activation functions, for the ops that apply one and for products that end with one.
#pragma once

#include "vector.h"

// As in src/tensor/kernel.ts.
typedef enum { NONE, SILU, GELU_TANH, GELU_ERF, QUICK_GELU } Activation;

INLINE Floats sigmoid(Floats x) {
  const Floats e = exponential(-magnitude(x));
  return choose(x < 0, e, splat(1)) / (1 + e);
}

// The normal distribution's Φ(x) within 1e-7, by formula 26.2.17 of Abramowitz and Stegun.
INLINE Floats normal_cdf(Floats x) {
  static const float terms[] = {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f};
  const Floats t = 1 / fmadd(magnitude(x), splat(0.2316419f), splat(1));
  Floats series = splat(1.330274429f);
  UNROLL for (int i = 0; i < 4; i++) series = fmadd(series, t, splat(terms[i]));
  const Floats tail = series * (t * 0.398942280f) * exponential(x * x * -0.5f);
  return choose(x < 0, tail, 1 - tail);
}

INLINE Floats activate(Floats x, Activation activation) {
  if (activation == SILU) return x * sigmoid(x);
  if (activation == QUICK_GELU) return x * sigmoid(x * 1.702f);
  // 2 √(2 / π) (x + 0.044715 x³)
  if (activation == GELU_TANH) return x * sigmoid(x * fmadd(x * x, splat(0.0713548163f), splat(1.59576912f)));
  return activation == GELU_ERF ? x * normal_cdf(x) : x;
}
