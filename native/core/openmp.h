// Runs work on the calling thread's OpenMP team, where that is safe.
//
// OpenMP ends the process when it cannot start a thread, and does not say when it will start one.
// So this keeps track of the team's size, and starts threads on trial before the team grows.
#pragma once

namespace tilewise {

// The size of a team for which none is given.
int openmp_limit();

int openmp_processors();

// Whether the user has it bind threads to cores.
bool openmp_places_threads();

// Whether it would limit such a team, which includes nesting it in another.
bool openmp_restricts(int threads);

using SeatedWork = void (*)(const void* context, int seat, int seats);

// Calls `work` once for each seat, of which there may be fewer than `threads`. The caller has seat
// zero. Returns false, and does nothing, if such a team might not start.
bool run_on_openmp(int threads, SeatedWork work, const void* context);

}  // namespace tilewise
