// A ring of stages in shared memory, which a feeder fills and the consumers multiply.
//
// The plan lays it out, so that one kernel serves tiles of many sizes. Shared memory holds the
// barriers, the stages, each consumer warp's staging, and then whatever the feeder needs.
#pragma once

#include "async.cuh"

namespace tw {

constexpr int kWarpsPerGroup = 4;
constexpr int kGroupThreads = kWarpsPerGroup * kWarp;

TW_DEVICE char* ring_memory() {
  extern __shared__ __align__(1024) char dynamic_memory[];
  return dynamic_memory;
}

// One thread's place in the ring. A stage has a barrier that says it is full, and then one for
// empty.
class Ring {
 public:
  static constexpr int kBarrierBytes = 1024, kBarriersOfStage = 16, kToEmpty = 8;

  // After a shuffle, the compiler keeps the base in a register instead of finding it at each use.
  TW_DEVICE explicit Ring(const RingLayout& layout)
      : layout_(layout), base_(__shfl_sync(~0u, shared_address(ring_memory()), 0)) {}

  // A warp sets up one barrier after another, even with a lane for each, so `warps` share the work.
  static TW_DEVICE void init(const RingLayout& layout, int feeder_arrivals, int warp, int warps) {
    if (!elect_one()) return;
#pragma unroll 1
    for (int stage = warp; stage < layout.stages; stage += warps) {
      const u32 full = shared_address(ring_memory()) + stage * kBarriersOfStage;
      init_barrier(full, feeder_arrivals);
      init_barrier(full + kToEmpty, layout.cluster * layout.rows / kStripRows);
    }
    publish_barriers();
  }

  static TW_DEVICE u32 end_of(const RingLayout& layout) {
    return kBarrierBytes + layout.stages * layout.stage_bytes;
  }

  TW_DEVICE const RingLayout& layout() const { return layout_; }
  TW_DEVICE u32 base() const { return base_; }
  TW_DEVICE u32 stage() const { return barrier_ / kBarriersOfStage; }
  TW_DEVICE u32 start() const { return start_; }
  TW_DEVICE u32 address() const { return base() + start_; }
  TW_DEVICE u32 full() const { return base() + barrier_; }

  TW_DEVICE void wait_until_empty() const { wait_barrier(full() + kToEmpty, parity_ ^ 1); }
  TW_DEVICE void wait_until_full() const { wait_barrier(full(), parity_); }

  // Each consumer warp calls this when it has read the stage before the current one.
  TW_DEVICE void release_last() const {
    if (lane() < layout_.cluster) arrive_in_block(last_full_ + kToEmpty, lane());
  }

  TW_DEVICE void advance() {
    last_full_ = full();
    barrier_ += kBarriersOfStage, start_ += layout_.stage_bytes;
    if (stage() == layout_.stages) barrier_ = 0, start_ = kBarrierBytes, parity_ ^= 1;
  }

 private:
  const RingLayout& layout_;
  u32 base_, barrier_ = 0, start_ = kBarrierBytes, parity_ = 0, last_full_ = 0;
};

// The pieces of b. Two stages share three planes, one for each piece, and take half of each box's
// k. A plane is laid out as a stage of 16-bit floats is.
struct PiecePlanes {
  static TW_DEVICE u32 start(const Ring& ring) {
    return ring.start() - half(ring) * ring.layout().stage_bytes;
  }
  static TW_DEVICE u32 half(const Ring& ring) { return ring.stage() % 2; }
};

// A cluster's part in a tile: all of it, or one that it gives to a slot, or the last.
class Leg {
 public:
  static TW_DEVICE Leg giving(u32 slot) { return {int(slot + 1)}; }
  static TW_DEVICE Leg taking(u32 first_slot) { return {-int(first_slot + 1)}; }

  TW_DEVICE Leg(int code = 0) : code_(code) {}
  TW_DEVICE bool is_whole() const { return code_ == 0; }
  TW_DEVICE bool gives() const { return code_ > 0; }
  TW_DEVICE u32 slot() const { return abs(code_) - 1; }

 private:
  int code_;
};

// A block's tiles. The two blocks of a cluster lie side by side if they share a, and one above the
// other if they share b.
template <class Method>
class BlockTiles {
 public:
  TW_DEVICE explicit BlockTiles(const TensorArguments& arguments)
      : arguments_(arguments), job_(cluster()) {}

  TW_DEVICE bool has_next() const {
    const Shape& shape = arguments_.shape;
    if (!kGrouped || shape.cut == Cut::kNone) return job_ < arguments_.stream.end;
    return job_ < shape.bands[-1].group * shape.per_matrix.value;
  }

  TW_DEVICE Leg leg() const { return leg_; }

  TW_DEVICE Tile next() {
    const StreamK& stream = arguments_.stream;
    u32 index = job_, part = 0;
    job_ += gridDim.x >> is_paired();
    const bool is_cut = Method::kRelays && __builtin_expect(index >= stream.first, false);
    if (is_cut && cluster() < stream.helpers) {
      part = stream.parts;
      job_ = index + stream.helpers < arguments_.shape.tiles ? index + stream.helpers : stream.end;
      leg_ = Leg::giving((part - 1) * stream.tiles.value + index - stream.first);
    } else if (is_cut) {
      const u32 slot = index - stream.first - stream.helpers;
      part = stream.tiles.into(slot);
      index = stream.first + slot - part * stream.tiles.value;
      leg_ = part + 1 < stream.parts ? Leg::giving(slot) : Leg::taking(index - stream.first);
    }
    Tile tile = own_part_of(index);
    if (is_cut) {
      const u32 start = part * stream.steps, left = u32(tile.depth) - start;
      tile.offset.k = start, tile.depth = part < stream.parts ? smaller(left, stream.steps) : left;
    }
    return tile;
  }

 private:
  TW_DEVICE int is_paired() const { return arguments_.ring.cluster - 1; }
  TW_DEVICE u32 cluster() const { return blockIdx.x >> is_paired(); }

  TW_DEVICE Tile own_part_of(u32 index) const {
    const RingLayout& layout = arguments_.ring;
    const int rows = layout.rows, columns = layout.columns / kParts<typename Method::T>;
    Tile tile = locate<Order::kBands>(arguments_.shape, index, rows << layout.b.shared,
                                      columns << layout.a.shared);
    if (layout.b.shared) tile.row += blockIdx.x % 2 * rows;
    if (layout.a.shared) tile.column += blockIdx.x % 2 * columns;
    return tile;
  }

  const TensorArguments& arguments_;
  u32 job_;
  Leg leg_;
};

// The consumers set up the barriers. Every warp then calls this, which waits for nobody.
TW_DEVICE void announce_ring(const RingLayout& layout, bool consumes) {
  __syncwarp();
  if (layout.cluster > 1) {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  } else if (consumes) {
    asm volatile("barrier.arrive 0, %0;" ::"r"(blockDim.x) : "memory");
  }
}

// Every warp calls this once, before it touches the ring, and as late as it can.
TW_DEVICE void await_ring(const RingLayout& layout, bool consumes = false) {
  if (layout.cluster > 1) {
    asm volatile("barrier.cluster.wait;" ::: "memory");
  } else if (consumes) {
    asm volatile("barrier.sync 2, %0;" ::"r"(layout.rows / kStripRows * kWarp) : "memory");
  } else {
    asm volatile("barrier.sync 0, %0;" ::"r"(blockDim.x) : "memory");
  }
}

// Calls visit(Constant<width>{}), for a multiple of kWidthStep from kLeast to kMost.
template <int kLeast, int kMost, class Visit>
TW_DEVICE void with_width(int width, Visit visit) {
  with_constant<kLeast, kMost, kWidthStep>(width, visit);
}

}  // namespace tw
