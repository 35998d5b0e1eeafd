// Runs a launch in an order that is legal, repeatable, and as far from lockstep as can be.
//
// Clusters start in order, as many as the card holds. One of those, drawn at random, runs until it
// ends or spins. Within it a random warp runs until it must wait, one lane after another. So a
// thread that lacks a barrier gets far ahead of the others, and reads stale values or poison.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "machine/machine.h"

namespace sim {

Card card;
Launch launch;
Thread* current;
Index thread_index, block_index, block_size, grid_size;
int warp_size;
double patience = INFINITY;

namespace {

constexpr int kMostIdleRounds = 1000;

std::string failure;
Word random_state;
int idle_rounds;
std::chrono::steady_clock::time_point last_look;

unsigned random_below(size_t count) {
  random_state = random_state * 6364136223846793005 + 1442695040888963407;
  return (random_state >> 33) % count;
}

void spend_time() {
  const auto now = std::chrono::steady_clock::now();
  patience -= std::chrono::duration<double>(now - std::exchange(last_look, now)).count();
  if (patience < 0 && failure.empty()) failure = "out of patience in " + launch.kernel->name;
}

void check_ended_block(const Block& block) {
  for (size_t i = 0; i < block.warps.size(); ++i) {
    if (!block.warps[i].products.is_empty()) SIM_FAULT("warp %zu has not waited for a wgmma", i);
    if (block.warps[i].product_count != block.warps[i & ~3].product_count) {
      SIM_FAULT("warps %zu and %zu have not run the same wgmma instructions", i & ~3, i);
    }
  }
}

void thread_body() {
  launch.kernel->function(launch.arguments);
  Warp& warp = *current->warp;
  Block& block = *warp.block;
  current->where = {};
  if (!current->stores.is_empty()) SIM_FAULT("it exits, and has not waited for a bulk store");
  warp.alive &= ~(1ull << current->lane);
  --block.alive, --block.cluster->alive, idle_rounds = 0;
  leave_barriers();
  if (!block.alive) check_ended_block(block);
  sleep(nullptr, 0);
}

void start(Cluster& cluster) {
  for (unsigned rank = 0; rank < launch.cluster; ++rank) {
    Block& block = *cluster.blocks.emplace_back(new Block);
    block.cluster = &cluster, block.rank = rank, block.alive = launch.threads;
    block.index = cluster.index * launch.cluster + rank;
    block.threads.reset(new Thread[launch.threads]);
    block.warps.resize((launch.threads + warp_size - 1) / warp_size);
    give_shared_memory(block);
    for (unsigned i = 0; i < launch.threads; ++i) {
      Thread& thread = block.threads[i];
      thread.index = i, thread.lane = i % warp_size, thread.warp = &block.warps[i / warp_size];
      if (thread.lane == 0) thread.warp->block = &block, thread.warp->threads = &thread;
      thread.warp->alive |= 1ull << thread.lane;
      thread.fiber.prepare(thread_body);
      wake(thread);
    }
  }
}

void run(Warp& warp) {
  enter(*warp.block);
  block_index.x = warp.block->index;
  while (warp.runnable && !warp.gives_way) {
    const bool upwards = random_below(2);
    for (Word left = warp.runnable; left; left &= ~(1ull << current->lane)) {
      current = &warp.threads[upwards ? __builtin_ctzll(left) : 63 - __builtin_clzll(left)];
      thread_index.x = current->index;
      current->fiber.resume();
      if (!failure.empty()) return;
    }
  }
  warp.gives_way = false, warp.is_scheduled = warp.runnable;
  if (warp.runnable) warp.block->cluster->ready.push_back(&warp);
}

void run(Cluster& cluster) {
  if (cluster.blocks.empty()) start(cluster);
  for (Thread* thread : cluster.polling) wake(*thread);
  cluster.polling.clear();
  while (!cluster.ready.empty() && failure.empty()) {
    std::swap(cluster.ready[random_below(cluster.ready.size())], cluster.ready.back());
    Warp& warp = *cluster.ready.back();
    cluster.ready.pop_back();
    run(warp);
    spend_time();
  }
}

// The fewest that a card is sure to hold at once.
size_t resident_clusters() {
  constexpr unsigned kReserved = 1024;
  const unsigned fit = (card.shared_memory + kReserved) / (launch.dynamic_memory + kReserved);
  const unsigned blocks = card.multiprocessors * std::min(fit, launch.kernel->resident_blocks);
  return std::max(blocks / launch.cluster, 1u);
}

}  // namespace

std::string run_launch() {
  thread_index = block_index = {}, warp_size = card.lanes;
  block_size = {launch.threads, 1, 1}, grid_size = {launch.blocks, 1, 1};
  failure.clear(), idle_rounds = 0, random_state = card.seed + 1000003ull * launch.blocks;
  last_look = std::chrono::steady_clock::now();
  catch_signals(true);
  std::vector<std::unique_ptr<Cluster>> resident;
  for (unsigned next = 0; failure.empty();) {
    while (next < launch.blocks / launch.cluster && resident.size() < resident_clusters()) {
      resident.emplace_back(new Cluster{next++, launch.cluster * launch.threads});
    }
    if (resident.empty()) break;
    const auto chosen = resident.begin() + random_below(resident.size());
    Cluster& cluster = **chosen;
    run(cluster);
    if (!cluster.alive) {
      resident.erase(chosen);
    } else if (failure.empty() && (cluster.polling.empty() || ++idle_rounds > kMostIdleRounds)) {
      failure = "deadlock in " + launch.kernel->name + describe_waits(cluster);
    }
  }
  current = nullptr;
  catch_signals(false);
  return failure;
}

void sleep(const char* awaited, Word number) {
  current->awaited = awaited, current->awaited_number = number;
  current->warp->runnable &= ~(1ull << current->lane);
  current->fiber.suspend();
}

void wake(Thread& thread) {
  Warp& warp = *thread.warp;
  warp.runnable |= 1ull << thread.lane;
  if (!std::exchange(warp.is_scheduled, true)) warp.block->cluster->ready.push_back(&warp);
}

// Those that wake may then overtake the warp that woke them.
void wake_all(std::vector<Thread*>& threads) {
  for (Thread* thread : threads) wake(*thread);
  current->warp->gives_way |= !threads.empty();
  threads.clear();
}

void poll(const void* flag, Word value, Where where) {
  const std::pair seen(flag, value);
  if (std::exchange(current->last_poll, seen) != seen) return void(idle_rounds = 0);
  current->where = where;
  current_block().cluster->polling.push_back(current);
  sleep("a change of the flag at %#llx", Word(flag));
}

void end_launch(std::string what) {
  failure = std::move(what);
  current->fiber.suspend();
  __builtin_unreachable();
}

}  // namespace sim
