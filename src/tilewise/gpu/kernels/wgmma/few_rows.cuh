// Codes times a few rows of 16-bit floats, which are the columns of a narrow tile here.
//
// Such a product is over in microseconds, and each jump to code that no cache holds waits behind
// all that TMA has asked for. So each width has one straight run of code, from the loop to the
// stores, and a bare result gains at most a bias for each row. It has the bits of WeightMethod's.
#pragma once

#include "scaled_engine.cuh"

namespace tw {

class FewRowsEngine : public ScaledEngine<64, kWidthStep, 1> {
 public:
  using ScaledEngine::ScaledEngine;

  template <class Narrow, Format kFormat>
  TW_DEVICE void compute(const Tile& strip) {
    const bool is_short = StageScales(arguments()).has_short_blocks();
    if (__builtin_expect(is_short || columns() > kWidthStep, false)) {
      with_width<kWidthStep, kColumns>(columns(), [&](auto width) {
        if (width.value == kWidthStep || is_short) {
          run<Narrow, kFormat, width.value, true>(strip);
        } else {
          run<Narrow, kFormat, width.value, false>(strip);
        }
      });
    } else {
      run<Narrow, kFormat, kWidthStep, false>(strip);
    }
  }

  TW_DEVICE void close() const {}

 private:
  template <class Narrow, Format kFormat, int kWidth, bool kShort>
  TW_DEVICE void run(const Tile& strip) {
    float sums[1][kWidth / 2] = {};
    if constexpr (kShort || (kFormat == Format::kInt8 && kWidth > 32)) {
      add_steps<Narrow, kFormat, kWidth, kShort>(sums[0], strip.depth);
    } else {
      add_whole_steps<Narrow, kFormat>(sums[0], strip.depth);
    }
    undo_shrinking<Narrow, kFormat>(sums[0]);
    if (strip.row >= arguments().shape.m || !pass(sums, kWidth / 2)) return;
    const Output& output = arguments().output;
    if (__builtin_expect(!output.only_rounds, false)) {
      StripAddend<float>(arguments(), strip, kWidth)
          .add_per_row<Narrow, float>(sums[0], output.addend_form != AddendForm::kNone);
    }
    if (__builtin_expect(output.type == Type::kFloat32, false)) {
      store<float>(sums[0], strip);
    } else {
      store<Narrow>(sums[0], strip);
    }
  }

  // The instructions are too short to hide any decoding, so only the next codes are read meanwhile.
  template <class Narrow, Format kFormat, int N>
  TW_DEVICE void add_whole_steps(float (&total)[N], int steps) {
    using Decoder = StripDecoder<Narrow, kFormat>;
    ScaleReader reader(arguments(), first_row());
    const bool has_zero_points = reader.a().has_zero_points;
    const Decoder decoder(ring_, first_row());
    typename Decoder::Codes codes[2];
    BlockScale scales[2][2];
    int step = 0;
    const auto read = [&] {
      reader.take_rows(ring_, step, has_zero_points);
      decoder.load(codes[0], ring_, 0), decoder.load(codes[1], ring_, 1);
#pragma unroll
      for (int i = 0; i < 2; ++i) scales[0][i] = scales[1][i] = reader.of_row(i, step);
    };

    ring_.wait_until_full();
    read();
#pragma unroll 1
    do {
      const float factors[] = {scales[0][0].factor, scales[0][1].factor};
      u32 slices[2][4][4];
#pragma unroll
      for (int plane = 0; plane < 2; ++plane) {
        Decoder::convert(slices[plane], codes[plane], scales);
#pragma unroll
        for (auto& words : slices[plane]) pin(words);
      }
      float part[N];
      begin_wgmma();
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const SharedOperand<false> b{ring_.address() + i / 4 * (ring_.layout().a_start / 2)};
        wgmma<false, Narrow>(part, slices[i / 4][i % 4], b.slice(i % 4), i);
      }
      commit_wgmma();
      ring_.advance();
      if (++step < steps)
        ring_.wait_until_full();  // After the last step, what is read goes unused.
      read();
      wait_for_wgmma<0>();
      ring_.release_last();
      pin(part);
#pragma unroll
      for (int i = 0; i < N; ++i) total[i] = fmaf(part[i], factors[i / 2 % 2], total[i]);
      pin(total);
    } while (step < steps);
  }

  template <class Stored, int N>
  TW_DEVICE void store(const float (&sums)[N], const Tile& strip) const {
    const Output& output = arguments().output;
    const int row = strip.row + lane() / 4, column = strip.column + lane() % 4 * 2;
    const int rows = arguments().shape.m - row, columns = arguments().shape.n - column;
    char* first =
        output.data + strip.offset.c + row * output.row_stride + column * output.column_stride;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int down = i / 2 % 2 * 8, across = i / 4 * 8 + i % 2;
      Stored* target = (Stored*)(first + down * output.row_stride + across * output.column_stride);
      const Stored value = bit_cast<Vector<Stored, 2>>(stored_pair<Stored>(sums[i], 0.f)).at[0];
      if (down < rows && across < columns) *target = value;
    }
  }
};

template <class Narrow, Format kFormat>
struct FewRowsMethod : OnePass {
  using T = float;
  using Item = Narrow;

  TW_DEVICE void compute(FewRowsEngine& engine, const Tile& strip) const {
    engine.compute<Narrow, kFormat>(strip);
  }
};

}  // namespace tw
