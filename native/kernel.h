// What the ops share. Each is a ggml custom op, and needs no ggml header. src/tensor/kernel-build.ts compiles them for
// one instruction set. Every element of a result has one owner and one order of sums, whatever the thread count.
#pragma once

#include "vector.h"

// The fields of ggml_tensor that are read here, at the offsets of the pinned ggml.
typedef struct Tensor {
  char before_shape[16];
  int64_t ne[4];
  size_t nb[4];
  char before_sources[72];
  const struct Tensor *src[10];
  char before_data[16];
  void *data;
} Tensor;
_Static_assert(offsetof(Tensor, src) == 152 && offsetof(Tensor, data) == 248, "ggml_tensor layout");

// Defines an op, and the function that gives its address. A source that is left out is NULL.
#define UNUSED __attribute__((unused))
#define OP(name)                                                      \
  static void name##_op(Tensor *, int, int, void *);                  \
  void *rt_##name(void) { return name##_op; }                         \
  static void name##_op(Tensor *result, UNUSED int thread, int threads, UNUSED void *userdata)

// An op's userdata holds a number and a mode.
typedef struct {
  float number;
  int32_t mode;
} Settings;

INLINE Settings settings_of(void *userdata) {
  Settings settings;
  memcpy(&settings, &userdata, sizeof settings);
  return settings;
}

INLINE void *data_of(const Tensor *t) { return t ? t->data : NULL; }
INLINE int64_t rows_of(const Tensor *t) { return t->ne[1] * t->ne[2] * t->ne[3]; }
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

// This thread's share of light work.
#define EACH_OWN(index, count) \
  for (int64_t index = (count) * thread / threads, end_ = (count) * (thread + 1) / threads; index < end_; index++)

// Threads take items as they come free, since cores seldom run at one speed. The counter is 0 between ops: every thread
// draws one number too many, and the last to do so rewinds it.
INLINE int64_t take_item(const Tensor *counter, int64_t items, int threads) {
  const int32_t item = __atomic_fetch_add((int32_t *)counter->data, 1, __ATOMIC_RELAXED);
  if (item == items + threads - 1) __atomic_store_n((int32_t *)counter->data, 0, __ATOMIC_RELAXED);
  return item;
}

// Asks for memory ahead of its use, into the second-level cache. Any address is safe.
INLINE void fetch(const void *address, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
    __builtin_prefetch((const char *)address + offset, 0, 2);
}

typedef enum { F32, F16, BF16 } Type;

// A vector from index `at` on, of which only `left` values need exist. The rest are zeros.
INLINE Floats load_some(const void *values, int64_t at, int64_t left, const Type type) {
  const size_t size = type == F32 ? 4 : 2;
  const void *from = (const char *)values + at * size;
  Floats padded;
  if (__builtin_expect(left < LANES, 0)) {
    padded = splat(0);
    if (left > 0) memcpy(&padded, from, left * size);
    from = &padded;
  }
  return type == F32 ? load(from) : type == F16 ? load_f16(from) : load_bf16(from);
}

INLINE void store_some(float *to, Floats v, int64_t left) {
  if (__builtin_expect(left >= LANES, 1)) store(to, v);
  else if (left == 8) memcpy(to, &v, min(8, LANES) * sizeof(float)); // the usual rank of an adapter
  else if (left > 0) memcpy(to, &v, left * sizeof(float));
}

// A matrix of any layout. Strides are in floats.
typedef struct {
  const float *values;
  int64_t inner_stride, outer_stride;
} Strided;

// Runs of panels, `stride` panels apart.
typedef struct {
  Panel *first;
  int64_t stride;
} Runs;

// In f32.c. For each of `runs`, c[n] = Σ_k a[k] b(k, n), for k < inner and n < outer. With `adds` the sums start at c.
void panel_product(Runs c, Runs a, int runs, Strided b, int inner, int outer, int adds);
// to[k].lane[m] = from(k, m), with zeros in the lanes from `width` on.
void pack_panels(Panel *to, Strided from, int inner, int width);
// to[k].lane[m] = rows[m][first + k], with the same zeros.
void gather_panels(Panel *to, const float *const rows[PANEL], int64_t first, int inner, int width);
// rows[m · stride + k] = from[k].lane[m], for m < width.
void unpack_panels(float *rows, int64_t stride, const Panel *from, int inner, int width);
