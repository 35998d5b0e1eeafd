// What asynchronous copies need of an mbarrier.
#pragma once

#include "machine/machine.h"

namespace sim {

Mbarrier& mbarrier_at(Block& block, u32 offset);
// The same, for an address that must be in this thread's block.
Mbarrier& own_mbarrier(u32 address);

// Counts arrivals and bytes off, and ends the phase if none are left.
void count_off(Mbarrier& barrier, int arrivals, int64_t bytes);

// The delivery runs only when a thread waits for the barrier.
void deliver_late(Mbarrier& barrier, Effect delivery);

}  // namespace sim
