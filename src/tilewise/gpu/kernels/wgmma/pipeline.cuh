// A ring of stages in shared memory, which a producer fills and the consumers multiply.
//
// A stage holds 128 bytes of k for the block's rows of a and its columns of b. The two blocks of a
// cluster lie one above the other, so each fetches half of b's part and sends it to both.
#pragma once

#include "async.cuh"
#include "instruction.cuh"

namespace tw {

constexpr int kWarpsPerGroup = 4;
constexpr int kRingBytes = 192 * 1024;
constexpr int kMostStages = 8;

struct Barriers {
  u64 full[kMostStages], empty[kMostStages];
};

template <int kConsumers, int kColumns, int kCluster>
class Ring {
 public:
  static constexpr int kBBoxes = kColumns / kBoxLines;
  static constexpr int kStageBytes = (kConsumers + kBBoxes) * kBoxBytes;
  static constexpr int kStages = kRingBytes / kStageBytes;
  static_assert(kStages <= kMostStages && kBBoxes % kCluster == 0);

  TW_DEVICE Ring(const char* stages, const Barriers& barriers)
      : stages_(shared_address(stages)), barriers_(shared_address(&barriers)) {}

  TW_DEVICE void init() const {
    for (int stage = 0; stage < kStages; ++stage) {
      init_barrier(full(stage), 1);
      init_barrier(empty(stage), kCluster * kConsumers * kWarpsPerGroup);
    }
    publish_barriers();
  }

  // The producer's step. The coordinates are (k, row, matrix) of each operand's first box. Boxes
  // beyond the last row are left stale, since their sums are never stored, and zeros take time too.
  TW_DEVICE void fill(const TensorArguments& arguments, Coordinates a, int a_boxes, Coordinates b,
                      int b_boxes) {
    wait_barrier(empty(stage_), parity_ ^ 1);
    arrive_expecting(full(stage_),
                     a_boxes * arguments.a_box_lines * kLineBytes + b_boxes * kBoxBytes);
#pragma unroll
    for (int i = 0; i < kConsumers; ++i) {
      if (i < a_boxes)
        load_box(box(i), arguments.a, coordinates(a, i, arguments.a_transposed), full(stage_));
    }
#pragma unroll
    for (int i = 0; i < kBBoxes / kCluster; ++i) {
      const int own = kCluster == 1 ? i : i * kCluster + rank_in_cluster();
      if (own >= b_boxes) break;
      const Coordinates at = coordinates(b, own, arguments.b_transposed);
      if constexpr (kCluster == 1) {
        load_box(box(kConsumers + own), arguments.b, at, full(stage_));
      } else {
        broadcast_box(box(kConsumers + own), arguments.b, at, full(stage_), (1 << kCluster) - 1);
      }
    }
    advance();
  }

  // A consumer's step: issue(a, b) starts the stage's instructions. On return all but the last
  // committed group of them are done, and so the stage before is handed back.
  template <bool kATransposed = false, bool kBTransposed = false, class Issue>
  TW_DEVICE void multiply(int consumer, bool first, Issue issue) {
    wait_barrier(full(stage_), parity_);
    begin_wgmma();
    issue(SharedOperand<kATransposed>{box(consumer)}, SharedOperand<kBTransposed>{box(kConsumers)});
    commit_wgmma();
    wait_for_wgmma<1>();
    if (!first) release_last();
    advance();
  }

  // Ends a run of `multiply`.
  TW_DEVICE void drain() const {
    wait_for_wgmma<0>();
    release_last();
  }

 private:
  static TW_DEVICE Coordinates coordinates(Coordinates first, int box, bool transposed) {
    const int row = first.y + box * kBoxLines;
    return transposed ? Coordinates{row, first.x, first.z} : Coordinates{first.x, row, first.z};
  }

  TW_DEVICE u32 box(int i) const { return stages_ + stage_ * kStageBytes + i * kBoxBytes; }
  TW_DEVICE u32 full(int stage) const { return barriers_ + 8 * stage; }
  TW_DEVICE u32 empty(int stage) const { return barriers_ + 8 * (kMostStages + stage); }

  TW_DEVICE void release_last() const {
    if (lane() < kCluster) arrive_in_block(empty(stage_ ? stage_ - 1 : kStages - 1), lane());
  }

  TW_DEVICE void advance() {
    if (++stage_ == kStages) stage_ = 0, parity_ ^= 1;
  }

  u32 stages_, barriers_;
  u32 stage_ = 0, parity_ = 0;
};

}  // namespace tw
