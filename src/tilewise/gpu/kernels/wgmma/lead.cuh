// The first consumer group takes a tile's last steps alone, and the second catches up while the
// first stores. So one has the tensor cores during part of the other's epilogue.
#pragma once

#include "ring.cuh"

namespace tw {

class Lead {
 public:
  TW_DEVICE Lead() {}
  TW_DEVICE Lead(bool leads, int step) : step_(leads ? kLeads : step) {}

  TW_DEVICE void yield_at(int step) const {
    if (step == step_) asm volatile("barrier.sync 1, %0;" ::"n"(2 * kGroupThreads) : "memory");
  }

  TW_DEVICE void finish() const {
    if (step_ == kLeads) asm volatile("barrier.arrive 1, %0;" ::"n"(2 * kGroupThreads) : "memory");
  }

 private:
  static constexpr int kNone = -1, kLeads = -2;

  int step_ = kNone;
};

}  // namespace tw
