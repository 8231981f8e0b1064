// Asks Linux for huge pages. Weights stream through the processor, and small pages cost a fault and a walk for each 4 KiB.

#include <stddef.h>
#include <stdint.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

void rt_use_huge_pages(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
  const uintptr_t page = 1 << 21, first = ((uintptr_t)start + page - 1) & -page, end = ((uintptr_t)start + bytes) & -page;
  if (first < end) madvise((void *)first, end - first, MADV_HUGEPAGE);
#else
  (void)start, (void)bytes;
#endif
}
