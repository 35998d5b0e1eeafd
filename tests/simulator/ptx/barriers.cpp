// Named barriers, the cluster's barrier, and other instructions for which threads meet.
#include "ptx/instruction.h"

namespace sim {
namespace {

Action named_barrier(Instruction& text) {
  text.ignore({"cta", "aligned"});
  const bool waits = text.take("sync");
  if (!waits) text.require({"arrive"});
  return [waits](Operands& x) {
    const Word name = x[0], expected = x.size() > 1 ? x[1] : 0;
    if (name >= 16 || expected % 32)
      SIM_FAULT("there is no barrier %llu for %llu threads", name, expected);
    Barrier& barrier = current_block().barriers[name];
    const unsigned phase = barrier.phase;
    arrive(barrier, current_block().alive, expected);
    // No lane may arrive twice before another has once, as a card counts whole warps.
    waits ? await_phase(barrier, phase, "barrier %llu", name) : sync_warp(~0u, current->where);
  };
}

const Handler bar("bar", named_barrier), barrier_handler("barrier", named_barrier);

const Handler cluster_arrive("barrier.cluster.arrive", [](Instruction& text) -> Action {
  text.ignore({"relaxed", "release", "aligned"});
  return [](Operands&) {
    Cluster& cluster = *current_block().cluster;
    current->cluster_phase = cluster.barrier.phase;
    arrive(cluster.barrier, cluster.alive, 0);
  };
});

const Handler cluster_wait("barrier.cluster.wait", [](Instruction& text) -> Action {
  text.ignore({"acquire", "aligned"});
  return [](Operands&) {
    await_phase(current_block().cluster->barrier, current->cluster_phase, "its cluster", 0);
  };
});

const Handler elect("elect.sync", [](Instruction&) -> Action {
  return [](Operands& x) {
    const auto lower = [](Word a, Word b) { return std::min(a, b); };
    const Word leader = fold(u32(x[1]), current->lane, lower, current->where);
    x.set(0, leader, 0), x.set(0, leader == current->lane, 1);
  };
});

const Handler setmaxnreg("setmaxnreg", [](Instruction& text) {
  text.ignore({"inc", "dec", "sync", "aligned", "u32"});
  return as_warp([](Lanes) {});
});

const Handler mapa("mapa", [](Instruction& text) -> Action {
  text.require({"shared::cluster", "u32"});
  return [](Operands& x) { x.set(0, x[2] << kRankShift | (x[1] & kOffsetMask)); };
});

}  // namespace
}  // namespace sim
