// Asks Linux for huge pages. With small ones, each 4 KiB of weights costs a fault, and a walk at every use.

#include <stddef.h>
#include <stdint.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

void rt_use_huge_pages(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
  const uintptr_t page = 1 << 21;
  const uintptr_t first = ((uintptr_t)start + page - 1) & -page, end = ((uintptr_t)start + bytes) & -page;
  if (first < end) madvise((void *)first, end - first, MADV_HUGEPAGE);
#else
  (void)start, (void)bytes;
#endif
}
