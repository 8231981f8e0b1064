// Gives native/q8.c its intrinsics in plain C, through SIMDe (Debian: libsimde-dev).
#define EMULATED
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// Older releases of SIMDe lack this one.
#ifndef _mm512_cvtepi32_ps
static inline __m512 _mm512_cvtepi32_ps(__m512i vector) {
  int32_t integers[16];
  float floats[16];
  _mm512_storeu_si512(integers, vector);
  for (int i = 0; i < 16; i++) floats[i] = integers[i];
  return _mm512_loadu_ps(floats);
}
#endif
