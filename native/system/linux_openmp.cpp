#include "core/openmp.h"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>

#include "core/room.h"

// Only LLVM's runtime has it, and Intel's, which is the same. Either may stand in for GNU's.
extern "C" [[gnu::weak, gnu::visibility("default")]] size_t kmp_get_stacksize_s();

namespace tilewise {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long a team stays within a size that it could not exceed.
constexpr auto kRetryInterval = 1s;

// Another library may shrink the team before every call. A trial each time would double the cost
// of growing it again, so after a burst of trials each result stands for a while.
constexpr int kTrialsInBurst = 20;
constexpr auto kTrialInterval = 100ms;

bool is_llvm_runtime() { return kmp_get_stacksize_s != nullptr; }

// A number and one of the units B, K, M and G, where K is the default. Zero if it is not set.
size_t bytes_in_variable(const char* name) {
  const char* text = std::getenv(name);
  size_t number = 0;
  char unit = 'k';
  if (!text || std::sscanf(text, "%zu %c", &number, &unit) < 1) return 0;
  const size_t power = std::string_view("bkmg").find(char(std::tolower(unit)));
  return power == std::string_view::npos ? 0 : number << 10 * power;
}

// Read on loading, as the runtime does.
const size_t gnu_stack_bytes =
    std::max({default_stack_bytes(), bytes_in_variable("OMP_STACKSIZE"),
              bytes_in_variable("OMP_STACKSIZE_ALL"), bytes_in_variable("GOMP_STACKSIZE")});

size_t stack_bytes() {
  return is_llvm_runtime() ? std::max(kmp_get_stacksize_s(), default_stack_bytes())
                           : gnu_stack_bytes;
}

// Each of LLVM's workers takes an arena of malloc while the later ones have yet to start.
size_t arena_bytes() { return is_llvm_runtime() ? 64 << 20 : 0; }

bool was_gnu_runtime_loaded_first() {
  static Dl_info ours;
  if (is_llvm_runtime() || !dladdr(&ours, &ours)) return false;
  const auto compare = [](dl_phdr_info* library, size_t, void*) {
    if (std::strcmp(library->dlpi_name, ours.dli_fname) == 0) return -1;
    return std::strstr(library->dlpi_name, "libgomp") ? 1 : 0;
  };
  return dl_iterate_phdr(compare, nullptr) > 0;
}

bool is_forked_process() {
  constexpr unsigned kForkedWithoutExec = 0x40;  // Linux's PF_FORKNOEXEC.
  char line[256] = "";
  if (std::FILE* file = std::fopen("/proc/self/stat", "re")) {
    line[std::fread(line, 1, sizeof line - 1, file)] = '\0';
    std::fclose(file);
  }
  const char* after_name = std::strrchr(line, ')');
  unsigned flags = 0;
  if (after_name) std::sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags);
  return flags & kForkedWithoutExec;
}

// A child inherits GNU's record of a team but not the threads, and would wait for them for ever.
// So they are ended before a fork. If the fork came before this library was loaded, that was not
// done, and the thread that forked must stay away from OpenMP.
const bool missed_a_fork = was_gnu_runtime_loaded_first() && is_forked_process();

bool may_have_lost_its_team() { return missed_a_fork && syscall(SYS_gettid) == getpid(); }

// Changes whenever a team may have lost workers: by a fork, or by another library's smaller team.
std::atomic<uint64_t> departures{0};

// A hard pause would deadlock LLVM's runtime, which has its own handler and holds its locks by now.
void before_fork() {
  if (!may_have_lost_its_team()) omp_pause_resource_all(omp_pause_soft);
}

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(before_fork, nullptr, [] { ++departures; });

// Not inlined, so that its thread-local variables are allocated under its caller's lock.
[[gnu::noinline]] void enlist_worker() {
  thread_local struct Worker {
    Worker() { prepare_thread(); }
    ~Worker() { ++departures; }
  } worker;
}

// What a calling thread knows of its team.
class Team {
 public:
  bool run(int threads, SeatedWork work, const void* context) {
    const int usual_size = omp_get_max_threads();
    const bool is_nested = omp_get_level() > 0;
    const uint64_t departed = departures;
    // A nested team starts afresh each time.
    if (is_nested || departed != departures_ || usual_size != usual_size_) size_ = 1;
    departures_ = departed, usual_size_ = usual_size;

    if (threads > size_ && Clock::now() < retry_time_) {
      if (threads >= refused_size_) return false;
      threads = std::min(threads, granted_size_);
    }
    const bool grows = threads > size_;
    if (grows && !has_room_for(threads)) return hold_back(threads, INT_MAX), false;
    // Another library's team has the usual size, and the workers that it dismissed may not have
    // reported that yet.
    if (!grows && threads > usual_size && !has_memory_for(threads)) return false;

    int seats = 1;
    std::mutex enlisting;
#pragma omp parallel num_threads(threads)
    {
      const int seat = omp_get_thread_num();
      if (seat == 0) {
        seats = omp_get_num_threads();
      } else {
        const auto turn = grows ? std::unique_lock(enlisting) : std::unique_lock<std::mutex>();
        enlist_worker();
      }
      if (grows) {
#pragma omp barrier
      }
      work(context, seat, omp_get_num_threads());
    }
    // A team of one leaves the workers as they were.
    if (seats > 1) size_ = is_nested ? 1 : seats;
    if (seats < threads) hold_back(INT_MAX, seats);
    return true;
  }

 private:
  static bool has_memory_for(int workers) {
    return !is_memory_capped() || has_room_for_stacks(workers, stack_bytes(), arena_bytes());
  }

  bool has_room_for(int threads) {
    if (may_have_lost_its_team()) return false;
    // Two teams, since dismissed workers may still be ending while their successors start.
    const int workers = 2 * (threads - 1);
    const auto now = Clock::now();
    if (threads <= proven_size_ && next_trial_ > now + kTrialsInBurst * kTrialInterval) {
      return has_memory_for(workers);
    }
    next_trial_ = std::max(next_trial_, now) + kTrialInterval;
    proven_size_ = can_start_threads(workers, stack_bytes(), arena_bytes()) ? threads : 1;
    return proven_size_ == threads;
  }

  void hold_back(int refused_size, int granted_size) {
    refused_size_ = refused_size, granted_size_ = granted_size;
    retry_time_ = Clock::now() + kRetryInterval;
  }

  int size_ = 1;
  int usual_size_ = 0;  // Of a team for which no size is given.
  uint64_t departures_ = 0;
  int refused_size_ = INT_MAX;  // There was no room for it.
  int granted_size_ = INT_MAX;  // OpenMP gave no more, as under OMP_DYNAMIC.
  int proven_size_ = 1;         // By the last trial.
  Clock::time_point retry_time_{}, next_trial_{};
};

}  // namespace

int openmp_limit() { return omp_get_max_threads(); }

int openmp_processors() { return omp_get_num_procs(); }

bool openmp_places_threads() { return omp_get_proc_bind() != omp_proc_bind_false; }

bool openmp_restricts(int threads) { return omp_get_thread_limit() < threads || omp_in_parallel(); }

bool run_on_openmp(int threads, SeatedWork work, const void* context) {
  thread_local Team team;
  threads = std::min(threads, omp_get_thread_limit());
  if (threads > 1 && omp_get_active_level() < omp_get_max_active_levels()) {
    return team.run(threads, work, context);
  }
  work(context, 0, 1);
  return true;
}

}  // namespace tilewise
