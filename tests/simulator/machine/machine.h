// The state of a launch: clusters of blocks of warps of threads, and what each has in flight.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device/interface.h"
#include "machine/fiber.h"

namespace sim {

using u8 = uint8_t;
using u32 = uint32_t;

struct Card {
  int major, minor, lanes, shared_memory, multiprocessors, seed;
};
extern Card card;

struct Kernel {
  std::string name;
  void (*function)(const void* arguments);
  char *statics, *statics_end;  // Its __shared__ variables.
  unsigned most_threads, resident_blocks;
  unsigned most_dynamic_memory = 48 << 10;
};

// `module` is a library that compiler.py has built.
inline Kernel kernel_in(void* module, const char* name) {
  const auto* bounds = static_cast<const unsigned*>(dlsym(module, "launch_bounds"));
  const auto* statics = static_cast<char* const*>(dlsym(module, "shared_variables"));
  const auto function = reinterpret_cast<void (*)(const void*)>(dlsym(module, name));
  return {name, function, statics[0], statics[1], bounds[0], bounds[1]};
}

struct Launch {
  const Kernel* kernel;
  unsigned blocks, threads, dynamic_memory, cluster;
  const void* arguments;
};
extern Launch launch;

// Asynchronous operations. Each takes effect as late as it may: when its group is waited for.
template <class Operation>
class InFlight {
 public:
  void add(Operation operation) { operations_.emplace_back(groups_, std::move(operation)); }
  void commit() { ++groups_; }
  bool is_empty() const { return operations_.empty(); }

  void wait(unsigned pending_groups) {
    auto next = operations_.begin();
    for (; next != operations_.end() && next->first + pending_groups < groups_; ++next) {
      next->second();
    }
    operations_.erase(operations_.begin(), next);
  }

 private:
  std::vector<std::pair<unsigned, Operation>> operations_;
  unsigned groups_ = 0;
};

using Effect = std::function<void()>;

// That of one cp.async.
struct Copy {
  char* target;
  unsigned size;
  char bytes[16];

  void operator()() const { __builtin_memcpy(target, bytes, size); }
};

struct Thread;
struct Block;
struct Cluster;

// What the lanes of a warp do together. `run` gets each one's data, or null for one that is absent.
struct Collective {
  Word mask;
  const void* identity;
  void (*run)(void* const* lanes, const void* context);
  const void* context;
};

struct Warp {
  Block* block;
  Thread* threads;
  Word alive = 0, runnable = 0, gathered = 0;
  bool is_scheduled = false, gives_way = false;
  InFlight<Effect> products;
  unsigned product_count = 0;
};

struct Thread {
  Fiber fiber;
  Warp* warp;
  unsigned index, lane;
  Where where{};
  const char* awaited = nullptr;  // A format for `awaited_number`.
  Word awaited_number;
  Collective collective;
  void* data;
  std::pair<const void*, Word> last_poll{};
  unsigned cluster_phase = 0;
  InFlight<Copy> copies;
  InFlight<Effect> stores;
};

struct Barrier {
  unsigned arrived = 0, votes = 0, outcome = 0, phase = 0;
  unsigned expected = 0;  // Zero stands for all threads that have not exited.
  std::vector<Thread*> waiting;
};

struct Mbarrier {
  int expected, pending;
  int64_t bytes = 0;
  unsigned phase = 0;
  std::vector<Effect> deliveries;  // Held back until a thread waits.
  std::vector<Thread*> waiting;
};

// Sixteen bytes of shared memory as TMA or wgmma last saw them, and the block's fences until then.
struct ProxyView {
  Word bytes[2] = {~0ull, ~0ull};
  unsigned fences = 0;
};

struct Block {
  Cluster* cluster;
  unsigned index, rank, alive;
  std::unique_ptr<Thread[]> threads;
  std::vector<Warp> warps;
  Barrier barriers[16];
  std::map<u32, Mbarrier> mbarriers;
  char* dynamic_memory = nullptr;
  std::vector<char> saved_statics;
  std::vector<ProxyView> proxy_views;  // By address. It grows as they are used.
  unsigned proxy_fences = 0;

  ~Block();
};

struct Cluster {
  unsigned index, alive;
  std::vector<std::unique_ptr<Block>> blocks;  // None until it first runs.
  Barrier barrier;
  std::vector<Warp*> ready;
  std::vector<Thread*> polling;
};

extern Thread* current;
inline Block& current_block() { return *current->warp->block; }

// scheduler.cpp

// The seconds for which kernels may still run.
extern double patience;

// Runs `launch` to its end. Returns what went wrong, if anything did.
std::string run_launch();
void sleep(const char* awaited, Word number);
void wake(Thread& thread);
void wake_all(std::vector<Thread*>& threads);
[[noreturn]] void end_launch(std::string failure);

// faults.cpp

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);
// Ends the launch, in the name of the thread that runs.
#define SIM_FAULT(...) ::sim::fault(::sim::format(__VA_ARGS__))
[[noreturn]] void fault(const std::string& what);
std::string describe_waits(const Cluster& cluster);
// While it is true, a signal in a kernel is a fault.
void catch_signals(bool is_on);

// synchronization.cpp

void meet(const Collective& collective, void* data);
void arrive(Barrier& barrier, unsigned alive, unsigned expected, bool vote = false);
void await_phase(Barrier& barrier, unsigned phase, const char* awaited, Word number);
// Completes whatever has waited only for the thread that exits.
void leave_barriers();

// addresses.cpp

// As on Hopper, an address in shared memory has the rank of its block in the top byte.
constexpr u32 kRankShift = 24, kOffsetMask = (1 << kRankShift) - 1;

void give_shared_memory(Block& block);
// Puts the block's __shared__ variables where the kernel's code has them.
void enter(Block& block);
Block& block_of_rank(unsigned rank);
char* shared_bytes(Block& block, u32 offset, size_t bytes, size_t alignment);
// The same, for an address that must be in this thread's block.
char* shared_bytes(u32 address, size_t bytes, size_t alignment);
char* global_bytes(Word address, size_t bytes, size_t alignment);

}  // namespace sim
