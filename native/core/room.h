// Finds out, by trying, whether the process has room for more threads.
#pragma once

#include <cstddef>

namespace tilewise {

// Of a thread that asks for no particular size.
size_t default_stack_bytes();

// Whether RLIMIT_AS or RLIMIT_DATA is set.
bool is_memory_capped();

// Whether so many stacks fit, with `reserved_bytes` of unused addresses for each.
bool has_room_for_stacks(int count, size_t stack_bytes, size_t reserved_bytes = 0);

// Whether so many threads can also run at once. They are gone when it returns.
bool can_start_threads(int count, size_t stack_bytes, size_t reserved_bytes = 0);

// Makes the allocations that glibc would put off until this thread first needs them, and whose
// failure ends the process. A thread calls it before any task can use up the memory, and under a
// cap never beside a trial or another such call: each may take all the memory for a moment.
void prepare_thread();

// For a thread that enters the library. Does `prepare_thread` for it, or returns false if memory is
// too short for that. The thread must then neither throw nor use a thread-local variable.
[[nodiscard]] bool admit_caller() noexcept;

}  // namespace tilewise
