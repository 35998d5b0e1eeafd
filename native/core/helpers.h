// Threads that help with the work of any caller that has no OpenMP team.
//
// OpenMP gives each calling thread a team of its own. Once the teams have more threads than the
// machine has cores, none of them spins any more, and each call waits tens of microseconds for its
// workers to wake. So only one thread at a time keeps a team, and all others share these.
#pragma once

#include <atomic>
#include <memory>

#include "core/openmp.h"

namespace tilewise {

// Whether this thread is to use OpenMP. The first to ask is, until it ends: PyTorch on the same
// thread then has the same workers, which would otherwise spin against ours.
bool keeps_the_team();

// Makes the allocation that this thread's first such question needs.
void prepare_to_keep_the_team();

// False if the user has placed or limited this thread's workers, as helpers would not obey.
bool helpers_suit(int threads);

// Work with seats, each of which is taken once: the first by the caller, the others by whoever is
// free. So the caller must take those that are left, and no call depends on a helper.
class Offer {
 public:
  Offer(int seats, SeatedWork work, const void* context);
  // Waits for the helpers to leave.
  ~Offer();
  Offer(const Offer&) = delete;

  // The preferred seat if it is free, or else any; zero if none is.
  int take_seat(int preferred = 1);

  const int seats;
  const SeatedWork work;
  const void* const context;

 private:
  std::unique_ptr<std::atomic<bool>[]> taken_;
  struct Board* board_;
  struct Notice* notice_;
};

}  // namespace tilewise
