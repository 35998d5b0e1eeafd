// On macOS and Windows, all callers share the helpers (core/helpers.h). Neither system comes with
// OpenMP, and a second copy of LLVM's, beside PyTorch's, would end the process.
//
// There are then no trials for room either: a helper that fails to start does no harm.
#include <algorithm>
#include <climits>
#include <cstdlib>
#include <thread>

#include "core/openmp.h"
#include "core/room.h"

namespace tilewise {
namespace {

// Dask, joblib and batch systems set it for the workers that they start.
int limit_in_environment() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  const long long limit = text ? std::strtoll(text, nullptr, 10) : 0;
  return limit > 0 ? int(std::min<long long>(limit, INT_MAX)) : INT_MAX;
}

// Read on loading, as OpenMP would.
const int usual_limit = limit_in_environment();

}  // namespace

int openmp_limit() { return usual_limit; }

int openmp_processors() { return std::max<int>(std::thread::hardware_concurrency(), 1); }

bool openmp_places_threads() { return false; }

bool openmp_restricts(int) { return false; }

bool run_on_openmp(int, SeatedWork, const void*) { return false; }

size_t default_stack_bytes() { return 0; }

bool is_memory_capped() { return false; }

bool has_room_for_stacks(int, size_t, size_t) { return true; }

bool can_start_threads(int, size_t, size_t) { return true; }

void prepare_thread() {}

bool admit_caller() noexcept { return true; }

}  // namespace tilewise
