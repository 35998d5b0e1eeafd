#include "core/helpers.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "core/room.h"
#include "system/system.h"

namespace tilewise {
namespace {

using namespace std::chrono_literals;

// How long an idle helper waits for the next call: first by spinning, then by yielding its core.
constexpr auto kSpinning = 100us, kYielding = 2000us;

std::atomic<bool> team_is_kept{false};

struct Keeper {
  bool is_keeper = false;
  ~Keeper() {
    if (is_keeper) team_is_kept = false;
  }
};

thread_local Keeper this_thread;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

bool is_told_not_to_spin() {
  const char* policy = std::getenv("OMP_WAIT_POLICY");
  const std::string_view given = policy ? policy : "", passive = "passive";
  return std::equal(given.begin(), given.end(), passive.begin(), passive.end(),
                    [](unsigned char x, char y) { return std::tolower(x) == y; });
}

// Returns whether the condition came true in time.
template <class Condition>
bool spin_until(const Condition& condition) {
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kYielding) return false;
    waited > kSpinning ? std::this_thread::yield() : relax();
  }
  return true;
}

}  // namespace

// Where an offer is posted. It outlives the offer, so that helpers can look without a lock.
struct alignas(64) Notice {
  std::atomic<bool> is_used{false};
  std::atomic<Offer*> offer{nullptr};
  std::atomic<int> visitors{0};
};

struct Board {
  // Null if all notices are in use.
  Notice* post(Offer& offer) {
    for (int index = 0; index < kNotices; ++index) {
      if (notices_[index].is_used.exchange(true)) continue;
      for (int seen = notices_seen_; seen <= index;) {
        if (notices_seen_.compare_exchange_weak(seen, index + 1)) break;
      }
      // First, or the work could use up the memory that a new helper needs to start.
      hire(demand_ += offer.seats - 1, offer.seats - 1);
      notices_[index].offer = &offer;
      ++postings_;
      if (sleepers_ > 0) {
        {
          const std::lock_guard lock(guard_);
        }
        wake_.notify_all();
      }
      return &notices_[index];
    }
    return nullptr;
  }

  void withdraw(Notice& notice, const Offer& offer) {
    notice.offer = nullptr;
    while (!spin_until([&] { return notice.visitors == 0; })) system::nap();
    demand_ -= offer.seats - 1;
    notice.is_used = false;
  }

  // Ends the helpers, unless they have work. The next offer hires new ones.
  void dismiss() {
    std::vector<std::thread> leaving;
    {
      const std::lock_guard lock(guard_);
      if (demand_ > 0) return;
      leaving.swap(threads_), helpers_ = 0;
      ++generation_, ++postings_;
    }
    wake_.notify_all();
    for (std::thread& thread : leaving) thread.join();
  }

  // Helpers inherit the cores of the thread that hires them.
  bool suits_this_thread() const { return system::inherited_cores() == allowed_; }

 private:
  static constexpr int kNotices = 64;

  // For all offers together, up to the cores; but always enough for the latest.
  void hire(int demand, int latest) {
    if (helpers_ >= std::max(latest, std::min(demand, cores_ - 1))) return;
    const std::lock_guard lock(guard_);
    try {
      for (; helpers_ < std::max(latest, std::min(demand, cores_ - 1)); ++helpers_) {
        if (is_memory_capped()) {
          await_preparations();
          // Their stacks take at most half of the memory that is left.
          if (!has_room_for_stacks(helpers_ + 2, default_stack_bytes())) break;
        }
        threads_.emplace_back(&Board::help, this, int(helpers_), int(generation_));
        ++unprepared_;
      }
    } catch (const std::exception&) {  // The work is then shared among fewer.
    }
    await_preparations();
  }

  void await_preparations() const {
    while (unprepared_ > 0) std::this_thread::yield();
  }

  void help(int number, int generation) {
    system::name_this_thread("tilewise helper");
    prepare_thread();
    --unprepared_;
    for (;;) {
      const uint64_t seen = postings_;
      if (generation_ != generation) return;
      for (int index = 0; index < notices_seen_; ++index) visit(notices_[index], number);
      const auto has_news = [&] { return postings_ != seen; };
      if (spins_ && spin_until(has_news)) continue;
      std::unique_lock lock(guard_);
      ++sleepers_;
      wake_.wait(lock, has_news);
      --sleepers_;
    }
  }

  // A helper prefers the same seat each time, so a repeated call finds its data in that cache.
  static void visit(Notice& notice, int number) {
    if (!notice.offer) return;
    ++notice.visitors;
    if (Offer* offer = notice.offer) {
      while (const int seat = offer->take_seat(1 + number % (offer->seats - 1))) {
        offer->work(offer->context, seat, offer->seats);
      }
    }
    --notice.visitors;
  }

  Notice notices_[kNotices];
  alignas(64) std::atomic<uint64_t> postings_{0};
  std::atomic<int> notices_seen_{0}, generation_{0};
  alignas(64) std::atomic<int> demand_{0};
  std::atomic<int> helpers_{0}, unprepared_{0}, sleepers_{0};
  const int cores_ = openmp_processors();
  const bool spins_ = !is_told_not_to_spin();
  const system::CoreSet allowed_ = system::inherited_cores();
  std::mutex guard_;
  std::vector<std::thread> threads_;
  std::condition_variable wake_;
};

namespace {

// Never freed, as its helpers may outlast the program.
std::atomic<Board*> the_board{nullptr};

Board* board() {
  Board* found = the_board;
  if (found) return found;
  auto fresh = std::make_unique<Board>();
  return the_board.compare_exchange_strong(found, fresh.get()) ? fresh.release() : found;
}

// Python warns of a fork in a process that has other threads.
void before_fork() {
  if (Board* found = the_board) found->dismiss();
}

void in_forked_child() {
  the_board = nullptr;
  team_is_kept = this_thread.is_keeper;
}

[[maybe_unused]] const bool handles_forks = (system::on_fork(before_fork, in_forked_child), true);

}  // namespace

bool keeps_the_team() {
  bool& is_keeper = this_thread.is_keeper;
  if (!is_keeper && !team_is_kept) is_keeper = !team_is_kept.exchange(true);
  return is_keeper;
}

void prepare_to_keep_the_team() { [[maybe_unused]] const volatile bool is = this_thread.is_keeper; }

bool helpers_suit(int threads) {
  return !openmp_places_threads() && !openmp_restricts(threads) && board()->suits_this_thread();
}

Offer::Offer(int seats, SeatedWork work, const void* context)
    : seats(seats),
      work(work),
      context(context),
      taken_(std::make_unique<std::atomic<bool>[]>(seats)),
      board_(board()),
      notice_(board_->post(*this)) {}

Offer::~Offer() {
  if (notice_) board_->withdraw(*notice_, *this);
}

int Offer::take_seat(int preferred) {
  for (int tried = 0, seat = preferred; tried < seats - 1; ++tried, seat = seat % (seats - 1) + 1) {
    if (!taken_[seat].load(std::memory_order_relaxed) && !taken_[seat].exchange(true)) return seat;
  }
  return 0;
}

}  // namespace tilewise
