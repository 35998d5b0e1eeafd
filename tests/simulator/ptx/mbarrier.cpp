#include "ptx/mbarrier.h"

#include "ptx/instruction.h"

namespace sim {
namespace {

constexpr int kMostCount = (1 << 20) - 1;

void deliver_this_phase(Mbarrier& barrier) {
  for (const unsigned phase = barrier.phase;
       barrier.phase == phase && !barrier.deliveries.empty();) {
    const Effect delivery = std::move(barrier.deliveries.front());
    barrier.deliveries.erase(barrier.deliveries.begin());
    delivery();
  }
}

auto take_mbarrier_space(Instruction& text) {
  text.ignore({"release", "acquire", "relaxed", "cta", "cluster", "b64"});
  const int space = text.take_one_of({"shared", "shared::cta", "shared::cluster"});
  text.check(space >= 0, "generic addresses are not simulated");
  return [space](u32 address) -> Mbarrier& {
    if (space < 2) return own_mbarrier(address);
    return mbarrier_at(block_of_rank(address >> kRankShift), address & kOffsetMask);
  };
}

// With all its arrivals in, a phase may have ended by now.
void catch_up(Mbarrier& barrier) {
  if (!barrier.pending) deliver_this_phase(barrier);
}

const Handler mbarrier_init("mbarrier.init", [](Instruction& text) -> Action {
  take_mbarrier_space(text);
  return [](Operands& x) {
    const int count = x[1];
    shared_bytes(x.address(0), 8, 8);
    if (count < 1 || count > kMostCount) SIM_FAULT("an mbarrier cannot count %d arrivals", count);
    current_block().mbarriers[x.address(0) & kOffsetMask] = {count, count};
  };
});

const Handler mbarrier_arrive("mbarrier.arrive", [](Instruction& text) -> Action {
  return [find = take_mbarrier_space(text), expects = text.take("expect_tx")](Operands& x) {
    Mbarrier& barrier = find(x.address(1));
    catch_up(barrier);
    x.set(0, barrier.phase);
    if (expects) barrier.bytes += x[2];
    count_off(barrier, !expects && x.size() > 2 ? x[2] : 1, 0);
  };
});

const Handler mbarrier_expect("mbarrier.expect_tx", [](Instruction& text) -> Action {
  return [find = take_mbarrier_space(text)](Operands& x) {
    Mbarrier& barrier = find(x.address(0));
    catch_up(barrier);
    count_off(barrier, 0, -int64_t(x[1]));
  };
});

// try_wait never runs out of time here.
template <bool kBlocks>
Action wait_for_phase(Instruction& text) {
  text.take("parity");  // The state that an arrival gives has the same last bit.
  return [find = take_mbarrier_space(text)](Operands& x) {
    Mbarrier& barrier = find(x.address(1));
    const auto is_over = [&] { return barrier.phase % 2 != x[2] % 2; };
    while (!is_over()) {
      deliver_this_phase(barrier);
      if (is_over()) break;
      if (!kBlocks) return poll(&barrier, barrier.phase, current->where), x.set(0, false);
      barrier.waiting.push_back(current);
      sleep("mbarrier %#llx", x.address(1) & kOffsetMask);
    }
    x.set(0, true);
  };
}

const Handler try_wait("mbarrier.try_wait", wait_for_phase<true>);
const Handler test_wait("mbarrier.test_wait", wait_for_phase<false>);

}  // namespace

Mbarrier& mbarrier_at(Block& block, u32 offset) {
  const auto found = block.mbarriers.find(offset);
  if (found == block.mbarriers.end()) {
    SIM_FAULT("block %u has initialised no mbarrier at %#x", block.index, offset);
  }
  return found->second;
}

Mbarrier& own_mbarrier(u32 address) {
  return mbarrier_at(current_block(), address - (current_block().rank << kRankShift));
}

void count_off(Mbarrier& barrier, int arrivals, int64_t bytes) {
  barrier.pending -= arrivals, barrier.bytes -= bytes;
  if (barrier.pending < 0)
    SIM_FAULT("an mbarrier gets more than its %d arrivals", barrier.expected);
  if (std::abs(barrier.bytes) > kMostCount) SIM_FAULT("an mbarrier's count of bytes overflows");
  if (barrier.pending || barrier.bytes) return;
  barrier.pending = barrier.expected, ++barrier.phase;
  wake_all(barrier.waiting);
}

void deliver_late(Mbarrier& barrier, Effect delivery) {
  barrier.deliveries.push_back(std::move(delivery));
  if (!barrier.waiting.empty()) deliver_this_phase(barrier);
}

}  // namespace sim
