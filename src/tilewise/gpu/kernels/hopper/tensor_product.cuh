// The product on Hopper's tensor cores: one main loop for every method.
//
// One block stays on each multiprocessor and walks its share of the tiles. Its first warp group
// is a producer, where one thread keeps the copy engine filling the ring; the other two multiply 64
// rows each, and write them while the producer is already fetching the next tile.
//
// A Method supplies:
//   Stages                       its Ring, which sets the width of a tile
//   kColumns                     that width in elements of the result
//   kStepSize                    the elements of k in 128 bytes
//   for_each_pass(visit)         visit(a_plane, b_plane), in matrices, for each sweep over k
//   compute(consumer, strip)     those sweeps for one warp's strip, and its stores
//   close(consumer)              whatever stores it has held back
#pragma once

#include "../product/planes.cuh"
#include "strip_writer.cuh"

namespace tw {

struct Scales {
  const RowScale* rows;
  i64 per_matrix;
};

struct TensorArguments {
  TensorMap a, b, c;
  Output output;
  i32 steps;  // Stages in a sweep over k.

  BytePlanes a_planes, b_planes;
  i32 result_bytes;

  Scales a_scales, b_scales;
  float largest_factor;  // Beyond this, the reference loop might overflow.
  Redo redo;

  Shape shape;
};

template <class Stages>
struct Consumer {
  Stages ring;
  StripWriter writer;
  int index;

  // A whole run of `steps` stages of A × B, into `sums`. after_step(i) runs under step i.
  template <class A, class B, bool kATransposed = false, bool kBTransposed = false, class Sum,
            int N, class AfterStep>
  TW_DEVICE void sweep(Sum (&sums)[N], int steps, bool accumulate, AfterStep after_step) {
    pin(sums);
    int step = 0;
#pragma unroll 1
    do {
      ring.multiply(index, step == 0, [&](auto a, auto b) {
#pragma unroll
        for (int i = 0; i < a.kSlices; ++i) {
          wgmma<A, B, kATransposed, kBTransposed>(sums, a.slice(i), b.slice(i),
                                                  accumulate || step > 0 || i > 0);
        }
      });
      after_step(step);
    } while (++step < steps);
    ring.drain();
    pin(sums);
  }
};

// Where a strip starts for the copy engine, which sees a complex element as two.
TW_DEVICE Coordinates strip_coordinates(const Tile& strip, int parts = 1) {
  return {int(strip.column) * parts, int(strip.row), int(strip.offset.c_matrix)};
}

struct SharedMemory {
  char stages[kRingBytes];
  char staging[kConsumerWarps][kStagingBytes];
  Barriers barriers;
};

template <class Method, class Visit>
TW_DEVICE void for_each_tile(const Shape& shape, Visit visit) {
  constexpr int kBand = 8;
#pragma unroll 1
  for (u32 index = blockIdx.x / kCluster; index < shape.tiles; index += gridDim.x / kCluster) {
    Tile tile = locate<u32, kCluster * kBlockRows, Method::kColumns, kBand>(shape, index);
    tile.row += rank_in_cluster() * kBlockRows;
    visit(tile);
  }
}

template <class Method>
TW_DEVICE void produce(const TensorArguments& arguments, typename Method::Stages ring) {
  constexpr int kParts = Method::Stages::kBBoxes * kBoxLines / Method::kColumns;
  const Method method(arguments);
  for_each_tile<Method>(arguments.shape, [&](const Tile& tile) {
    method.for_each_pass([&](int a_plane, int b_plane) {
      Coordinates a = {0, int(tile.row), int(tile.offset.a) + a_plane};
      Coordinates b = {0, int(tile.column) * kParts, int(tile.offset.b) + b_plane};
#pragma unroll 1
      for (int step = 0; step < arguments.steps; ++step) {
        a.x = b.x = step * Method::kStepSize;
        ring.fill(arguments.a, a, arguments.b, b);
      }
    });
  });
}

template <class Method>
TW_DEVICE void tensor_product(const TensorArguments& arguments) {
  extern __shared__ __align__(1024) char dynamic_memory[];
  SharedMemory& shared = *(SharedMemory*)dynamic_memory;
  const typename Method::Stages ring(shared.stages, shared.barriers);
  // The shuffle tells the compiler that a warp agrees, so descriptors stay in uniform registers.
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarp, 0);

  if (threadIdx.x == 0) {
    prefetch_map(arguments.a);
    prefetch_map(arguments.b);
    ring.init();
  }
  sync_cluster();

  if (warp < kWarpGroup / kWarp) {
    release_registers<40>();
    if (threadIdx.x == 0) produce<Method>(arguments, ring);
  } else {
    claim_registers<232>();
    const int own_warp = warp - kWarpGroup / kWarp;
    Consumer<typename Method::Stages> consumer = {
        ring, {shared.staging[own_warp], arguments.c}, own_warp / (kWarpGroup / kWarp)};
    Method method(arguments);
    for_each_tile<Method>(arguments.shape, [&](Tile strip) {
      strip.row += own_warp * kStripRows;
      method.compute(consumer, strip);
    });
    method.close(consumer);
    consumer.writer.close();
  }
  // A block's barriers must outlive the other block's last arrival at them.
  __syncwarp();
  sync_cluster();
}

}  // namespace tw
