// What the kernels and the executor ask of the operating system. Each system has a file here.
//
// Only Linux has OpenMP (core/openmp.h) and trials for room (core/room.h). On the others,
// without_openmp.cpp stands in for both.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilewise::system {

inline constexpr int kMostCores = 1024;

// A bit for each core.
using CoreSet = std::array<uint64_t, kMostCores / 64>;

// How many cores are worth a thread, of those that this thread may run on. Zero if it is unknown.
int count_usable_cores();

// The cores to which a thread is confined if this one starts it. Empty where they are not passed
// on.
CoreSet inherited_cores();

// Negative where the system needs no help in spreading threads over the cores.
int current_core();

// Returns whether it moved this thread to some other core than these. Its affinity ends as it was.
bool move_away_from(const CoreSet& taken);

void name_this_thread(const char* name);

// Gives up the core for some 100 µs.
void nap();

void on_fork(void (*before)(), void (*in_child)());

// A hint, for whole huge pages.
void ask_for_huge_pages(void* start, size_t bytes);

// Whether this process may use AMX's registers, on a CPU that has them.
bool request_tiles();

// Whether an Arm CPU has SDOT and UDOT.
bool has_dot_products();

}  // namespace tilewise::system
