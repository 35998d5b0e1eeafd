#include "machine/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <map>

extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const void*, size_t);
[[gnu::weak]] void __asan_unpoison_memory_region(const void*, size_t);
}

namespace sim {
namespace {

constexpr size_t kPage = 4096, kFence = 16 * kPage;

struct Allocation {
  size_t bytes;
  char* pages;
  size_t page_bytes;
};

// Never destroyed, as arrays may be freed while the process ends.
auto& allocations = *new std::map<const char*, Allocation, std::greater<>>;

}  // namespace

char* allocate(size_t bytes, size_t alignment) {
  const size_t page_bytes = (bytes + kPage) / kPage * kPage;
  void* mapped = mmap(nullptr, page_bytes + 2 * kFence, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  char* pages = static_cast<char*>(mapped) + kFence;
  if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE)) {
    return munmap(mapped, page_bytes + 2 * kFence), nullptr;
  }
  char* start = pages + (page_bytes - bytes) / alignment * alignment;
  memset(pages, kPoison, page_bytes);
  if (__asan_poison_memory_region) {
    __asan_poison_memory_region(pages, start - pages);
    __asan_poison_memory_region(start + bytes, pages + page_bytes - (start + bytes));
  }
  allocations[start] = {bytes, pages, page_bytes};
  return start;
}

void release(const void* address) {
  const Allocation freed = allocations.at(static_cast<const char*>(address));
  allocations.erase(static_cast<const char*>(address));
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(freed.pages, freed.page_bytes);
  munmap(freed.pages - kFence, freed.page_bytes + 2 * kFence);
}

bool is_allocated(const void* address, size_t bytes) {
  const char* first = static_cast<const char*>(address);
  const auto found = allocations.lower_bound(first);
  return found != allocations.end() && first - found->first + bytes <= found->second.bytes;
}

}  // namespace sim
