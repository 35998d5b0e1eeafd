#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "system/system.h"

namespace tilewise::system {

static_assert(sizeof(CoreSet) == sizeof(cpu_set_t));

int count_usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

CoreSet inherited_cores() {
  CoreSet cores{};
  sched_getaffinity(0, sizeof cores, reinterpret_cast<cpu_set_t*>(cores.data()));
  return cores;
}

int current_core() { return sched_getcpu(); }

bool move_away_from(const CoreSet& taken) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
  cpu_set_t free = allowed;
  for (int word = 0; word < kMostCores / 64; ++word) {
    for (uint64_t bits = taken[word]; bits; bits &= bits - 1) {
      CPU_CLR(64 * word + __builtin_ctzll(bits), &free);
    }
  }
  if (CPU_COUNT(&free) == 0 || sched_setaffinity(0, sizeof free, &free) != 0) return false;
  sched_setaffinity(0, sizeof allowed, &allowed);
  return true;
}

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

void nap() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

void on_fork(void (*before)(), void (*in_child)()) { pthread_atfork(before, nullptr, in_child); }

void ask_for_huge_pages(void* start, size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

#if defined(__x86_64__)
// Linux hands out the tile registers on request, and may refuse.
bool request_tiles() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#elif defined(__aarch64__)
bool has_dot_products() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

}  // namespace tilewise::system
