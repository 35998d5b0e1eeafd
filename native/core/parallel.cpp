#include "core/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "core/helpers.h"
#include "core/openmp.h"
#include "core/room.h"
#include "system/system.h"

namespace tilewise {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = 100ms;

bool (*interrupt_poll)() = nullptr;

// Rounds to nearest and keeps subnormals while it lives, whatever another library has asked for.
class StandardFloats {
 public:
  StandardFloats() {
    if (before_ & kModeBits) write(before_ & ~kModeBits);
  }
  ~StandardFloats() {
    if (before_ & kModeBits) write(before_);
  }

 private:
#if defined(__x86_64__)
  static constexpr unsigned kModeBits = 0xe040;
  static unsigned read() { return __builtin_ia32_stmxcsr(); }
  static void write(unsigned state) { __builtin_ia32_ldmxcsr(state); }
#elif defined(__aarch64__)
  static constexpr uint64_t kModeBits = 0x1c00000;
  static uint64_t read() {
    uint64_t state;
    asm volatile("mrs %0, fpcr" : "=r"(state));
    return state;
  }
  static void write(uint64_t state) { asm volatile("msr fpcr, %0" : : "r"(state)); }
#else
  static constexpr unsigned kModeBits = 0;
  static unsigned read() { return 0; }
  static void write(unsigned) {}
#endif

  const decltype(read()) before_ = read();
};

// Linux may wake a thread on the core of another while cores stand idle, above all in a virtual
// machine, and leave it there. As OpenMP waits by spinning, every call then takes whole time
// slices.
class Cores {
 public:
  // Whether this thread's core was still free.
  bool claim() {
    const int core = system::current_core();
    if (core < 0 || core >= system::kMostCores) return true;
    const uint64_t bit = uint64_t{1} << core % 64;
    return !(claimed_[core / 64].fetch_or(bit, std::memory_order_relaxed) & bit);
  }

  // Moves this thread to a free core if it shares one.
  void claim_or_move() {
    if (claim()) return;
    system::CoreSet taken;
    std::copy(std::begin(claimed_), std::end(claimed_), taken.begin());
    if (system::move_away_from(taken)) claim();
  }

 private:
  std::atomic<uint64_t> claimed_[system::kMostCores / 64] = {};
};

struct Team {
  alignas(64) std::atomic<int64_t> next_task{0};
  alignas(64) std::atomic<int64_t> finished_tasks{0};
  alignas(64) std::atomic<bool> stopping{false};
  std::exception_ptr error;

  // Calls `work` with this thread's Member. The first exception stops them all.
  template <class Work>
  void join(bool is_caller, const Work& work);
};

// One thread's part in a team. They nest when a signal handler computes something itself.
class Member {
 public:
  Member(Team& team, bool is_caller)
      : team_(team), is_caller_(is_caller), outer_(std::exchange(current, this)) {}
  ~Member() { current = outer_; }

  void check() {
    if (team_.stopping.load(std::memory_order_relaxed)) throw Interrupted{};
    if (!is_caller_ || !interrupt_poll) return;
    const auto now = Clock::now();
    if (now < next_poll_) return;
    const bool first_check = std::exchange(next_poll_, now + kPollInterval) == Clock::time_point{};
    if (!first_check && interrupt_poll()) throw Interrupted{};
  }

  // The caller stays out of OpenMP's barrier until the work is done, as it could not poll there.
  void await(int64_t count) {
    const auto start = Clock::now();
    while (team_.finished_tasks.load(std::memory_order_relaxed) < count) {
      check();
      const auto waited = Clock::now() - start;
      if (waited > 5ms) {
        system::nap();
      } else if (waited > 50us) {
        std::this_thread::yield();
      }
    }
  }

  static inline thread_local Member* current = nullptr;

 private:
  Team& team_;
  const bool is_caller_;
  Member* const outer_;
  Clock::time_point next_poll_{};
  const StandardFloats floats_;
};

template <class Work>
void Team::join(bool is_caller, const Work& work) {
  Member member(*this, is_caller);
  try {
    work(member);
  } catch (...) {
    if (!stopping.exchange(true)) error = std::current_exception();
  }
}

}  // namespace

void set_interrupt_poll(bool (*poll)()) { interrupt_poll = poll; }

void check_interrupt() {
  if (Member::current) Member::current->check();
}

void run_tasks(int threads, int64_t count, void (*task)(const void*, int64_t),
               const void* context) {
  Team team;
  if (threads <= 1 || count <= 1) {
    Member member(team, true);
    for (int64_t index = 0; index < count; ++index) {
      if (index > 0) member.check();
      task(context, index);
    }
    return;
  }
  prepare_thread();
  alignas(64) Cores cores;
  cores.claim();
  // A seat's first task is fixed, so that a repeated call finds its data in the same core's cache.
  const auto work = [&](Member& member, int seat, int seats) {
    int64_t finished = 0;
    for (int64_t index = seat; index < count; index = seats + team.next_task++, ++finished) {
      member.check();
      task(context, index);
    }
    team.finished_tasks += finished;
  };
  const auto sit = [&](int seat, int seats) {
    if (seat == 0) {
      team.join(true, [&](Member& member) { work(member, 0, seats), member.await(count); });
    } else {
      cores.claim_or_move();
      team.join(false, [&](Member& member) { work(member, seat, seats); });
    }
  };
  const SeatedWork call = [](const void* context, int seat, int seats) {
    (*static_cast<decltype(&sit)>(context))(seat, seats);
  };
  const auto run_on_helpers = [&] {
    const int seats = int(std::min<int64_t>(threads, count));
    Offer offer(seats, call, &sit);
    team.join(true, [&](Member& member) {
      work(member, 0, seats);
      while (const int seat = offer.take_seat()) work(member, seat, seats);
      member.await(count);
    });
  };
  if (!keeps_the_team() || !run_on_openmp(threads, call, &sit)) {
    if (helpers_suit(threads)) {
      run_on_helpers();
    } else {
      while (!run_on_openmp(threads, call, &sit)) threads /= 2;
    }
  }
  if (team.error) std::rethrow_exception(team.error);
}

}  // namespace tilewise
