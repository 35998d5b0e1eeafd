// Where threads meet: the barriers of blocks and clusters, and the collectives of a warp.
#include "machine/machine.h"

namespace sim {
namespace {

// Runs the collective that this thread waits in, if no other lane is still to come.
bool try_to_complete(const Thread& thread) {
  Warp& warp = *thread.warp;
  const Collective& wanted = thread.collective;
  const Word members = wanted.mask & warp.alive;
  if (members & ~warp.gathered) return false;
  void* lanes[64];
  for (int lane = 0; lane < warp_size; ++lane) {
    lanes[lane] = nullptr;
    if (!(members >> lane & 1)) continue;
    const Thread& member = warp.threads[lane];
    if (member.collective.identity != wanted.identity) return false;
    if (member.collective.mask != wanted.mask) return false;
    lanes[lane] = member.data;
  }
  wanted.run(lanes, wanted.context);
  warp.gathered &= ~members, warp.runnable |= members;
  return true;
}

void try_to_open(Barrier& barrier, unsigned alive) {
  if (!barrier.arrived || barrier.arrived < (barrier.expected ? barrier.expected : alive)) return;
  barrier.outcome = barrier.votes, barrier.arrived = barrier.votes = 0, ++barrier.phase;
  wake_all(barrier.waiting);
}

struct Exchange {
  Word value;
  unsigned source;
  Word result;
};

void pass_values(void* const* lanes, const void*) {
  for (int lane = 0; lane < warp_size; ++lane) {
    if (auto* own = static_cast<Exchange*>(lanes[lane])) {
      const auto* source = static_cast<const Exchange*>(lanes[own->source]);
      own->result = source ? source->value : ~0ull;
    }
  }
}

void fold_values(void* const* lanes, const void* combine) {
  const Exchange* last = nullptr;
  for (int lane = 0; lane < warp_size; ++lane) {
    if (auto* own = static_cast<Exchange*>(lanes[lane])) {
      own->result = last ? ((Word (*)(Word, Word))combine)(last->result, own->value) : own->value;
      last = own;
    }
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    if (lanes[lane]) static_cast<Exchange*>(lanes[lane])->result = last->result;
  }
}

}  // namespace

void meet(const Collective& collective, void* data) {
  if (!(collective.mask >> current->lane & 1)) {
    SIM_FAULT("its lane is not in the mask %#llx", collective.mask);
  }
  current->collective = collective, current->data = data;
  current->warp->gathered |= 1ull << current->lane;
  if (!try_to_complete(*current)) sleep("the lanes %#llx of its warp", collective.mask);
}

void arrive(Barrier& barrier, unsigned alive, unsigned expected, bool vote) {
  if (barrier.arrived && barrier.expected != expected) {
    SIM_FAULT("it expects %u threads at a barrier, and others %u", expected, barrier.expected);
  }
  barrier.expected = expected, ++barrier.arrived, barrier.votes += vote;
  try_to_open(barrier, alive);
}

void await_phase(Barrier& barrier, unsigned phase, const char* awaited, Word number) {
  if (barrier.phase != phase) return;
  barrier.waiting.push_back(current);
  sleep(awaited, number);
}

void leave_barriers() {
  Warp& warp = *current->warp;
  for (int lane = 0; lane < warp_size && warp.gathered >> lane; ++lane) {
    if (warp.gathered >> lane & 1) try_to_complete(warp.threads[lane]);
  }
  for (Barrier& barrier : warp.block->barriers) try_to_open(barrier, warp.block->alive);
  try_to_open(warp.block->cluster->barrier, warp.block->cluster->alive);
}

unsigned sync_block(bool vote, Where where) {
  Barrier& barrier = current_block().barriers[0];
  const unsigned phase = barrier.phase;
  current->where = where;
  arrive(barrier, current_block().alive, 0, vote);
  await_phase(barrier, phase, "barrier %llu", 0);
  return barrier.outcome;
}

void sync_warp(Word mask, Where where) {
  current->where = where;
  meet({mask, (void*)sync_warp, [](void* const*, const void*) {}, nullptr}, nullptr);
}

Word shuffle(Word mask, Word value, unsigned source_lane, Where where) {
  Exchange own{value, source_lane};
  current->where = where;
  meet({mask, (void*)shuffle, pass_values, nullptr}, &own);
  return own.result;
}

Word fold(Word mask, Word value, Word (*combine)(Word, Word), Where where) {
  Exchange own{value};
  current->where = where;
  meet({mask, (void*)combine, fold_values, (void*)combine}, &own);
  return own.result;
}

}  // namespace sim
