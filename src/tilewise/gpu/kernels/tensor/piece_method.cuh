// float32 on the bfloat16 tensor cores, with no pre-pass. pieces.cuh has the idea.
#pragma once

#include "pieces.cuh"
#include "strips.cuh"

namespace tw {

// With kAlone, only doubtful sums are redone, so that none depends on its neighbours.
template <bool kAlone>
struct PieceMethod : OnePass {
  using T = float;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& strip) const {
    float strips[1][Engine::kColumns / 2];
    auto& sums = strips[0];
    engine.six_products(sums, whole_pass(strip));
    if (strip.row >= row_end(arguments.shape, strip)) return;
    if (!unscale_pieces(sums)) redo(engine, sums, strip);
    if (!engine.relay(strips, strip)) return;
    if (is_direct(arguments, strip)) {
      send_strip<T, float>(engine, sums, arguments, strip);
    } else {
      finish_strip<T>(engine, sums, arguments, strip);
    }
  }

  // The reference loop, with a few terms of b at a time in the warp's staging.
  template <class Engine, int N>
  TW_DEVICE void redo(const Engine& engine, float (&sums)[N], const Tile& strip) const {
    constexpr int kColumns = 2 * N, kAtOnce = 8, kStepTerms = kLineBytes / sizeof(float);
    static_assert(kAtOnce * kColumns * sizeof(float) <= Engine::kStagingBytes);
    const Operand &a = arguments.a_source, &b = arguments.b_source;
    const Shape& shape = arguments.shape;
    const int end = smaller<int>(arguments.terms, (strip.offset.k + strip.depth) * kStepTerms);
    const auto read = [&](const Operand& operand, i64 offset, int row, int rows, int k) {
      const char* at = operand.data + offset + row * operand.row_stride + k * operand.k_stride;
      return row < rows && k < end ? *(const float*)at : 0;
    };
    float* terms = (float*)engine.staging();
    u64 kept = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (kAlone && sums[i] * 0 == 0) {
        kept |= 1ull << i;
      } else {
        sums[i] = 0;
      }
    }
#pragma unroll 1
    for (int k = strip.offset.k * kStepTerms; k < end; k += kAtOnce) {
      float rows[kAtOnce][2];
#pragma unroll
      for (int i = 0; i < 2 * kAtOnce; ++i) {
        const int row = strip.row + lane() / 4 + i % 2 * 8;
        rows[i / 2][i % 2] = read(a, strip.offset.a, row, row_end(shape, strip), k + i / 2);
      }
#pragma unroll 16
      for (int i = 0; i < kAtOnce * kColumns; i += kWarp) {
        const int column = strip.column + i % kColumns + lane();
        terms[i + lane()] =
            read(b, strip.offset.b, column, column_end(shape, strip), k + i / kColumns);
      }
      __syncwarp();
      // Rolled, with the next term moved to the top, as this is seldom needed.
#pragma unroll 1
      for (int term = 0; term < kAtOnce; ++term) {
        const auto* pairs = (const Vector<float, 2>*)(terms + term * kColumns) + lane() % 4;
#pragma unroll
        for (int i = 0; i < N; ++i) {
          if (kept >> i & 1) continue;
          sums[i] = fmaf(rows[0][i / 2 % 2], pairs[i / 4 * 4].at[i % 2], sums[i]);
        }
#pragma unroll
        for (int i = 2; i < 2 * kAtOnce; ++i) rows[i / 2 - 1][i % 2] = rows[i / 2][i % 2];
      }
      __syncwarp();
    }
  }
};

}  // namespace tw
