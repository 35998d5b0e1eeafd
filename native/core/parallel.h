// Runs independent tasks on OpenMP's threads or on shared helpers, and stops them all when one
// fails or the user interrupts. It works in a forked child too.
#pragma once

#include <cstdint>

#include "core/isa.h"

namespace tilewise {

struct Interrupted {};

// `poll` is called on the thread that called `parallel_for`, about ten times a second during long
// work. It returns true to end the work with Interrupted.
void set_interrupt_poll(bool (*poll)());

// Throws if the enclosing `parallel_for` is to stop. It runs before each task; a task that may take
// over some 50 ms calls it on the way too. It costs a look at the clock.
void check_interrupt();

void run_tasks(int threads, int64_t count, void (*task)(const void*, int64_t), const void* context);

inline namespace TILEWISE_ISA {

// Calls task(0) ... task(count - 1), each on whichever thread is free next, and rethrows the first
// exception. With one thread or one task, OpenMP is left alone. Pass the full thread count even for
// few tasks: OpenMP ends and restarts threads whenever the size of its team changes.
template <class Task>
void parallel_for(int threads, int64_t count, const Task& task) {
  const auto call = [](const void* context, int64_t index) {
    (*static_cast<const Task*>(context))(index);
  };
  run_tasks(threads, count, call, &task);
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise
