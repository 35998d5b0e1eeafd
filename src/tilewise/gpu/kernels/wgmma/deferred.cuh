// 16-bit products whose epilogue is deferred: a warp keeps a finished strip in registers, and
// activates and stores a piece of it in each step of the next strip's main loop. The tensor cores
// then wait for neither, but the tile can be only 192 columns wide.
//
// The result has the operands' type and aligned rows. Its addend, if any, is an EarlyBias.
#pragma once

#include "product.cuh"

namespace tw {

template <class Narrow, int kColumns, int kLeastColumns, int kLayout>
class DeferredEngine : public WgmmaEngine<kColumns, kLeastColumns, kLayout> {
  using Base = WgmmaEngine<kColumns, kLeastColumns, kLayout>;
  static constexpr int kPieceColumns = 32, kPieceSums = kPieceColumns / 2;
  static constexpr int kPieceChunks = kPieceColumns * sizeof(Narrow) / kChunkBytes;

 public:
  using Base::kSums;
  static constexpr int kStagingBytes = kStripRows * kPieceChunks * kChunkBytes;

  TW_DEVICE DeferredEngine(const TensorArguments& arguments, int warp, char* staging)
      : Base(arguments, warp, staging), buffer_(staging) {}

  TW_DEVICE void sweep(float (&sums)[kSums], const Pass& pass) {
    const Lead lead = this->lead_for(pass.steps, 1);
    with_width<kLeastColumns, kColumns>(this->columns(), [&](auto width) {
      constexpr int kWidth = decltype(width)::value;
      pin<kWidth / 2>(sums);
      int step = 0;
#pragma unroll 1
      do {
        lead.yield_at(step);
        this->template multiply<false, kLayout>(step == 0, [&](auto a, auto b) {
#pragma unroll
          for (int i = 0; i < a.kSlices; ++i) {
            wgmma<kWidth, Narrow, Narrow, false, kLayout>(sums, a.slice(i), b.slice(i), step || i);
          }
        });
        if (has_piece()) store_piece<kWidth>();
      } while (++step < pass.steps);
      lead.finish();
      this->drain();
      pin<kWidth / 2>(sums);
    });
    close();  // K may have had fewer steps than the strip had pieces.
  }

  // The registers are written even if nothing is `wanted`, so that they are free until here.
  TW_DEVICE void hold(const Tile& strip, const float (&sums)[kSums], bool wanted) {
    const TensorArguments& arguments = this->arguments();
    const int row = strip.row + lane() / kPieceChunks;
    target_ = arguments.output.data + strip.offset.c + row * arguments.output.row_stride +
              strip.column * sizeof(Narrow) + lane() % kPieceChunks * kChunkBytes;
    rows_ = arguments.shape.m - row;
    column_ = 0, end_ = wanted ? smaller(arguments.shape.n - strip.column, this->columns()) : 0;
#pragma unroll
    for (int i = 0; i < kSums; ++i) held_[i] = sums[i];
  }

  TW_DEVICE void close() {
#pragma unroll 1
    while (has_piece()) store_piece<kColumns>();
  }

 private:
  TW_DEVICE bool has_piece() const { return column_ < end_; }

  // Two rows share a line of the banks.
  static TW_DEVICE u32 place(u32 row, u32 chunk) {
    return (row * kPieceChunks + (chunk ^ row / 2 % kPieceChunks)) * kChunkBytes;
  }

  template <int kWidth>
  TW_DEVICE void store_piece() {
    constexpr int kPieces = (kWidth + kPieceColumns - 1) / kPieceColumns;
    const Output& output = this->arguments().output;
    float own[kPieceSums];
    with_width<kWidthStep, kPieces * kWidthStep>(column_ / 2 + kWidthStep, [&](auto which) {
#pragma unroll
      for (int i = 0; i < kPieceSums; ++i) {
        own[i] = held_[(which.value / kWidthStep - 1) * kPieceSums + i];
      }
    });
    output.activation.apply(own);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Quad words;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = own + 8 * half + 2 * i;
        words.at[i] = bit_cast<u32>(round_pair<Narrow>(pair[0], pair[1]));
      }
      store_quad(shared_address(buffer_) + place(lane() % 16, 2 * half + lane() / 16), words);
    }
    __syncwarp();
    const u32 chunk = lane() % kPieceChunks;
    const bool exists = column_ + int(chunk * kChunkBytes / sizeof(Narrow)) < end_;
#pragma unroll
    for (int top = 0; top < kStripRows; top += 8) {
      const Quad values = *(const Quad*)(buffer_ + place(top + lane() / kPieceChunks, chunk));
      if (exists && top < rows_) *(Quad*)(target_ + top * output.row_stride) = values;
    }
    __syncwarp();
    column_ += kPieceColumns, target_ += kPieceColumns * sizeof(Narrow);
  }

  char* buffer_;
  float held_[kSums];
  char* target_;              // Of the lane's first chunk in the next piece.
  int rows_;                  // From that chunk's on.
  int column_ = 0, end_ = 0;  // In the strip.
};

template <class Narrow>
struct DeferredMethod : OnePass {
  using T = float;
  using Item = Narrow;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& strip) const {
    float sums[1][Engine::kSums];
    const EarlyBias<Item, Engine::kColumns> bias(arguments, strip);
    engine.sweep(sums[0], whole_pass(strip));
    const bool finishes = engine.relay(sums, strip);
    if (bias.exists()) bias.add_to(sums[0]);
    engine.hold(strip, sums[0], finishes);
  }
};

}  // namespace tw
