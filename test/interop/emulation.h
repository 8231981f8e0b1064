// The intrinsics of native/avx512.h, lane by lane. The compiler itself splits the other operations on wide vectors.
#define EMULATED
#include <stdint.h>

#define VECTOR(name, type, lanes) typedef type name __attribute__((vector_size(lanes * sizeof(type))))
VECTOR(__m512, float, 16);
VECTOR(__m512i, int32_t, 16);
VECTOR(__m256i, uint16_t, 16);
VECTOR(Shorts, int16_t, 8);
VECTOR(Signed, int8_t, 64);
VECTOR(Unsigned, uint8_t, 64);

#define BY_LANE(Type, name, parameters, value)           \
  static __attribute__((noinline)) Type name parameters { \
    Type result;                                         \
    for (int i = 0; i < 16; i++) result[i] = value;      \
    return result;                                       \
  }
#define PRODUCT(k) ((Unsigned)a)[4 * i + k] * ((Signed)b)[4 * i + k]

BY_LANE(__m512, _mm512_fmadd_ps, (__m512 a, __m512 b, __m512 c), __builtin_fmaf(a[i], b[i], c[i]))
BY_LANE(__m512, _mm512_max_ps, (__m512 a, __m512 b), a[i] > b[i] ? a[i] : b[i])
BY_LANE(__m512i, _mm512_max_epi32, (__m512i a, __m512i b), a[i] > b[i] ? a[i] : b[i])
BY_LANE(__m512, _mm512_cvtph_ps, (__m256i a), __builtin_ia32_vcvtph2ps((Shorts){a[i]})[0])
BY_LANE(__m512i, _mm512_cvtepu16_epi32, (__m256i a), a[i])
BY_LANE(__m256i, _mm256_loadu_si256, (const void *from), ((const uint16_t *)from)[i])
BY_LANE(__m512i, _mm512_dpbusd_epi32, (__m512i sum, __m512i a, __m512i b),
        sum[i] + PRODUCT(0) + PRODUCT(1) + PRODUCT(2) + PRODUCT(3))
