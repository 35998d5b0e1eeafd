#include "core/threads.h"

#include <algorithm>
#include <atomic>
#include <climits>

#include "core/openmp.h"
#include "system/system.h"

namespace tilewise {
namespace {

struct alignas(8) Chosen {
  int count;  // Zero if none is.
  int limit_then;
};

std::atomic<Chosen> chosen{Chosen{0, 0}};
std::atomic<int> quota{INT_MAX};

// LLVM's runtime counts them only once. But if OpenMP places the threads, it has narrowed this
// one's affinity, and only it knows the count.
int processors() {
  const int usable = openmp_places_threads() ? 0 : system::count_usable_cores();
  return usable ? usable : openmp_processors();
}

}  // namespace

int thread_count() {
  const int limit = openmp_limit();
  const auto [count, limit_then] = chosen.load();
  if (!count) return std::min({limit, processors(), quota.load()});
  return limit < limit_then ? std::min(count, limit) : count;
}

void set_thread_count(int count) { chosen = Chosen{count, openmp_limit()}; }

void set_processor_quota(int processors) { quota = processors; }

}  // namespace tilewise
