// The passes over a whole vocabulary that sampling needs. They are plain functions, and src/inference/survey.ts has the
// same for processors without a kernel.

#include "kernel.h"

enum { BANDS_PER_UNIT = 64, BANDS = 40 * BANDS_PER_UNIT, PAGE = 256 };

// Past the end it gives tokens that cannot be drawn.
INLINE Floats logits_at(const float *logits, int at, int count) {
#define OWN_LANE(lane, first) first + lane
  if (__builtin_expect(at + LANES <= count, 1)) return load(logits + at);
  const Ints ids = {EACH_LANE(OWN_LANE, at)};
  return choose(ids < count, load_some(logits, at, count - at, F32), splat(-__builtin_inff()));
}

// NaN if any is.
float rt_largest(const float *logits, int count) {
  Floats peaks[2] = {splat(-__builtin_inff()), splat(-__builtin_inff())};
  Ints poison = {0};
  for (int at = 0; at < count; at += 2 * LANES) {
    UNROLL for (int i = 0; i < 2; i++) {
      const Floats v = logits_at(logits, at + i * LANES, count);
      peaks[i] = larger(peaks[i], v);
      poison |= v != v;
    }
  }
  const Floats both = larger(peaks[0], peaks[1]);
  float peak = both[0];
  for (int lane = 0; lane < LANES; lane++) {
    if (poison[lane]) return __builtin_nanf("");
    if (both[lane] > peak) peak = both[lane];
  }
  return peak;
}

// A band's weight and its number of tokens, which one addition raises together.
typedef double Tally __attribute__((vector_size(16), aligned(8)));

// A token's gap is (top - logit) · scale, and its weight e^-gap. Writes the weight of each page of ids. If `bands` is
// given, also writes each token's band of gap, and adds to that band's tally. A last tally is for the tokens past all
// bands.
void rt_survey(const float *logits, int count, float top, float scale, double *pages, uint16_t *bands, Tally *tallies) {
  for (int first = 0; first < count; first += PAGE) {
    Panel total = {0}, weights[PAGE / PANEL];
    _Alignas(CACHE_LINE) int32_t own[PAGE];
    for (int at = 0; at < PAGE; at += PANEL) {
      UNROLL for (int part = 0; part < PARTS; part++) {
        const Floats gap = (top - logits_at(logits, first + at + part * LANES, count)) * scale;
        total.part[part] += weights[at / PANEL].part[part] = exponential(-gap);
        const Floats depth = choose(gap < 40, gap * BANDS_PER_UNIT, splat(BANDS));
        store(own + at + part * LANES, (Floats) __builtin_convertvector(depth, Ints));
      }
    }
    pages[first / PAGE] = sum_lanes(total);
    for (int i = 0, length = bands ? min(PAGE, count - first) : 0; i < length; i++) {
      bands[first + i] = own[i];
      tallies[own[i]] += (Tally){((const float *)weights)[i], 1};
    }
  }
}

// Writes the ids of one band's tokens, in order.
void rt_members(const uint16_t *bands, int count, int band, int32_t *ids) {
  enum { STRETCH = 32 };
  typedef uint16_t Stretch __attribute__((vector_size(2 * STRETCH), aligned(2)));
  for (int first = 0; first < count; first += STRETCH) {
    if (first + STRETCH <= count) {
      uint64_t words[STRETCH / 4], any = 0;
      const Stretch hits = (Stretch)(*(const Stretch *)(bands + first) == (uint16_t)band);
      memcpy(words, &hits, sizeof words);
      UNROLL for (int i = 0; i < STRETCH / 4; i++) any |= words[i];
      if (!any) continue;
    }
    for (int id = first; id < min(first + STRETCH, count); id++)
      if (bands[id] == band) *ids++ = id;
  }
}
