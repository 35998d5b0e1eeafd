// The scales of codes travel in the ring, at the end of its stages. A consumer's own load would
// queue behind all that TMA has asked for, and take microseconds.
//
// Those of a's rows come four blocks at a time, since neighbouring rows lie far apart in memory.
// After them come their zero points, or else b's scales: for the same four blocks, or in a pass's
// last stage for each column.
#pragma once

#include "../mma/instructions.cuh"
#include "tma_feeder.cuh"

namespace tw {

constexpr int kScaledTerms = 128;    // In a step.
constexpr int kFloat8Columns = 128;  // Of one instruction, which share a scale that follows k.

class StageScales {
 public:
  static constexpr int kBlocks = 4, kRowBytes = kBlocks * sizeof(float);
  static constexpr int kSecondPart = 128 * kRowBytes;

  TW_DEVICE explicit StageScales(const TensorArguments& arguments) : arguments_(arguments) {}

  TW_DEVICE const Coding& a() const { return arguments_.a_coding; }
  TW_DEVICE const Coding& b() const { return arguments_.b_coding; }

  TW_DEVICE bool has_short_blocks() const {
    return a().k_stride && a().block_terms.value % kScaledTerms;
  }

  // A pass's step brings new blocks if it has none of these bits.
  TW_DEVICE u32 step_mask() const {
    return has_short_blocks() ? 0 : a().k_stride | b().k_stride ? kBlocks - 1 : ~0u;
  }

  // Also for a single column, which must have the bits that it would have among others.
  TW_DEVICE bool are_by_column() const {
    return !b().k_stride && (b().row_stride || (b().scales && b().block_rows.value == 1));
  }

  // From the start of a stage.
  TW_DEVICE u32 offset() const {
    const RingLayout& layout = arguments_.ring;
    constexpr u32 kAtom = 8 * kLineBytes;
    return layout.a_start + (layout.a.number * layout.a.bytes + kAtom - 1) / kAtom * kAtom;
  }

 protected:
  const TensorArguments& arguments_;
};

// A consumer's side. The four lanes that share a row keep one of its blocks each.
class ScaleReader : public StageScales {
 public:
  TW_DEVICE ScaleReader(const TensorArguments& arguments, int first_row)
      : StageScales(arguments),
        mask_(step_mask()),
        own_(offset() + first_row * kRowBytes + lane() * sizeof(float)) {}

  // These come at each step, once its stage is full.
  TW_DEVICE void take_rows(const Ring& ring, int step, bool with_zero_points = false) {
    if (step & mask_) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const char* at = ring_memory() + ring.start() + own_ + half * 8 * kRowBytes;
      rows_[half].factor = *(const float*)at;
      if (with_zero_points) rows_[half].zero_point = *(const float*)(at + kSecondPart);
    }
  }

  TW_DEVICE void take_column_blocks(const Ring& ring, int step) {
    if (step & mask_) return;
    columns_ = second_part(ring.start())[lane() % (2 * kBlocks)];
  }

  TW_DEVICE BlockScale of_row(int half, int block) const {
    return {__shfl_sync(~0u, rows_[half].factor, block, kBlocks),
            __shfl_sync(~0u, rows_[half].zero_point, block, kBlocks)};
  }

  TW_DEVICE float factor_of_row(int half, int block) const {
    return __shfl_sync(~0u, rows_[half].factor, block, kBlocks);
  }

  // It is 1 if they are by column.
  TW_DEVICE float of_columns(int half, int block) const {
    return __shfl_sync(~0u, columns_, half * kBlocks + block % kBlocks);
  }

  // `stage` is the start of the pass's last.
  template <int N>
  TW_DEVICE void apply_by_column(float (&sums)[N], u32 stage) const {
    const auto* pairs = (const Vector<float, 2>*)second_part(stage) + lane() % 4;
#pragma unroll
    for (int j = 0; j < N / 4; ++j) {
      const Vector<float, 2> factors = pairs[4 * j];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[4 * j + i] *= factors.at[i % 2];
    }
  }

 private:
  TW_DEVICE const float* second_part(u32 stage) const {
    return (const float*)(ring_memory() + stage + offset() + kSecondPart);
  }

  u32 mask_, own_;
  BlockScale rows_[2] = {};
  float columns_ = 1;
};

// Two warps feed the codes by TMA, and the other two copy their scales.
template <int kRegisters, bool kWeights>
class ScaledFeeder : public TmaFeeder<kRegisters, kWeights> {
 public:
  static constexpr int kCopiers = 2 * kWarp, kArrivals = 2 + kCopiers;

  template <class Method, int kLayout>
  static TW_DEVICE void run(const TensorArguments& arguments, int warp, char* rest) {
    if (warp < 2) {
      return TmaFeeder<kRegisters, kWeights>::template run<Method, kLayout>(arguments, warp, rest);
    }
    const StageScales scales(arguments);
    Ring ring(arguments.ring);
    BlockTiles<Method> tiles(arguments);
    Tile tile = tiles.next();
    await_ring(arguments.ring);
    while (true) {
      const Pass pass = whole_pass(tile);
      const char* of_a = scales.a().scales_of(arguments.shape, tile.batch);
#pragma unroll 1
      for (int step = 0; step < pass.steps; ++step) {
        const u32 target = ring.address() + scales.offset() + copier() * sizeof(float);
        const int k = (pass.first_step + step) * kScaledTerms;
        ring.wait_until_empty();
        if (!(step & scales.step_mask())) copy_blocks(arguments, tile, of_a, k, target);
        if (!kWeights && step + 1 == pass.steps && scales.are_by_column()) {
          copy_by_column(arguments, tile, target + StageScales::kSecondPart);
        }
        arrive_after_copies(ring.full());
        ring.advance();
      }
      if (!tiles.has_next()) break;
      tile = tiles.next();
    }
    commit_copies();
    wait_for_copies<0>();
  }

 private:
  static TW_DEVICE u32 copier() { return threadIdx.x % kCopiers; }

  static TW_DEVICE void copy(u32 target, const char* source) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(source) : "memory");
  }

  // Beyond the last row or term, these take that one's scales.
  static TW_DEVICE void copy_blocks(const TensorArguments& arguments, const Tile& tile,
                                    const char* of_a, int k, u32 target) {
    constexpr int kBlocks = StageScales::kBlocks, kRowsAtOnce = kCopiers / kBlocks;
    const StageScales scales(arguments);
    const Coding &a = scales.a(), &b = scales.b();
    const Shape& shape = arguments.shape;
    k += copier() % kBlocks * (kWeights && scales.has_short_blocks() ? kChunkCodes : kScaledTerms);
    k = smaller(k, arguments.terms - 1);
    of_a += a.offset_of(k);
#pragma unroll 1
    for (int box = 0; box < arguments.ring.rows; box += kBoxLines) {
#pragma unroll
      for (int i = 0; i < kBoxLines; i += kRowsAtOnce) {
        const u32 own = target + (box + i) * StageScales::kRowBytes;
        const int row = tile.row + box + i + copier() / kBlocks;
        const char* at = a.of_row(of_a, smaller(row, shape.m - 1));
        copy(own, at);
        if (kWeights && a.has_zero_points) copy(own + StageScales::kSecondPart, at + sizeof(float));
      }
    }
    if (kWeights || scales.are_by_column() || copier() >= 2 * kBlocks) return;
    const int column = smaller<int>(tile.column + copier() / kBlocks * kFloat8Columns, shape.n - 1);
    copy(target + StageScales::kSecondPart,
         b.of_row(b.scales_of(shape, tile.batch) + b.offset_of(k), column));
  }

  static TW_DEVICE void copy_by_column(const TensorArguments& arguments, const Tile& tile,
                                       u32 target) {
    const Coding& b = arguments.b_coding;
    const char* of_b = b.scales_of(arguments.shape, tile.batch);
#pragma unroll 1
    for (int left = 0; left < arguments.ring.columns; left += kCopiers) {
      const int column = smaller<int>(tile.column + left + copier(), arguments.shape.n - 1);
      copy(target + left * sizeof(float), b.of_row(of_b, column));
    }
  }
};

}  // namespace tw
