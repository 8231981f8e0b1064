// Says which kernels this processor runs. It is compiled with no flags, so it runs on any.
// The result has a bit for each of this architecture's instruction sets, in the order of src/tensor/kernel-build.ts.

#if defined(__x86_64__)
int rt_instruction_sets(void) {
  // Every processor with AVX2 also has F16C, which older compilers cannot ask about.
  const int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const int avx512 = __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return (avx2 && avx512) | avx2 << 1;
}

#elif defined(__APPLE__)
#include <sys/sysctl.h>

static int has(const char *feature) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(feature, &value, &size, NULL, 0) == 0 && value;
}

// Every Apple silicon Mac has the dot product.
int rt_instruction_sets(void) { return has("hw.optional.arm.FEAT_I8MM") | 1 << 1; }

#else
#include <sys/auxv.h>

// HWCAP_ASIMDDP and HWCAP2_I8MM, which older headers lack.
enum { DOT_PRODUCT = 1 << 20, I8MM = 1 << 13 };

int rt_instruction_sets(void) {
  const int dot_product = (getauxval(AT_HWCAP) & DOT_PRODUCT) != 0;
  return (dot_product && (getauxval(AT_HWCAP2) & I8MM)) | dot_product << 1;
}
#endif
