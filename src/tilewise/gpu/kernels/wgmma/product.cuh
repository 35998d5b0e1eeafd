// Products on Hopper. A block stays on its multiprocessor and walks its share of the tiles.
//
// Its first warp groups are a Feeder, which keeps the ring filled. The one or two others are
// consumers: they run an Engine, and write a tile while the next is already being fetched.
#pragma once

#include "../tensor/methods.cuh"
#include "double_engine.cuh"
#include "engine.cuh"
#include "few_rows.cuh"
#include "scaled_engine.cuh"
#include "thread_feeder.cuh"
#include "tma_feeder.cuh"

namespace tw {

// The kernel is compiled for kConsumers in each of kBlocks blocks on a multiprocessor.
template <class Method, class Engine, class Feeder, int kConsumers, int kBlocks>
TW_DEVICE void wgmma_product(const TensorArguments& arguments) {
  constexpr int kGroups = Feeder::kGroups + kConsumers,
                kFeederWarps = Feeder::kGroups * kWarpsPerGroup;
  constexpr int kAtStart = 65536 / (kBlocks * kGroups * kGroupThreads) / 8 * 8;
  constexpr int kLeft = (kGroups * kAtStart - Feeder::kGroups * Feeder::kRegisters) / kConsumers;
  constexpr int kClaimed = kLeft < 240 ? kLeft / 8 * 8 : 240;
  const RingLayout& layout = arguments.ring;
  // The shuffle tells the compiler that a warp agrees, so descriptors stay in uniform registers.
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarp, 0);
  const bool consumes = warp >= kFeederWarps;
  const int own = warp - kFeederWarps;

  if (consumes) Ring::init(layout, Feeder::kArrivals, own, layout.rows / kStripRows);
  if (threadIdx.x == 2 * kWarp) {
    Feeder::prepare(arguments);
    if (arguments.c_by_tma) prefetch_map(arguments.c);
  }
  announce_ring(layout, consumes);
  if (consumes) Feeder::look_ahead(arguments, own * kWarp + lane());
  await_earlier_kernels();
  if (kGrouped && !BlockTiles<Method>(arguments).has_next()) return;

  // In this order the feeder's code comes first, and needs no jump to code that no cache has yet.
  char* staging = ring_memory() + Ring::end_of(layout);
  if (__builtin_expect(consumes, false)) {
    claim_registers<kClaimed>();
    using T = typename Method::T;
    Engine engine(arguments, own, staging + own * Engine::kStagingBytes);
    const Method method{arguments};
    BlockTiles<Method> tiles(arguments);
    Tile strip = tiles.next();
    await_ring(layout, true);
    while (true) {
      strip.row += engine.first_row(), strip.column += engine.first_column();
      prefetch_strip(arguments, strip, engine.columns() / kParts<T>);
      engine.begin(tiles.leg(), strip, tiles.has_next());
      method.compute(engine, strip);
      if (!tiles.has_next()) break;
      strip = tiles.next();
    }
    engine.close();
  } else {
    release_registers<Feeder::kRegisters>();
    char* rest = staging + layout.rows / kStripRows * Engine::kStagingBytes;
    Feeder::template run<Method, Engine::kLayout>(arguments, warp, rest);
  }
  if (layout.cluster > 1) {
    // A block's barriers must outlive the other block's last arrival at them.
    __syncwarp();
    sync_cluster();
  }
}

}  // namespace tw
