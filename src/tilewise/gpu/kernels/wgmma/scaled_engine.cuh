// The main loops of tensor/scaled_methods.cuh. A warp group waits for the sum of each block before
// it scales it, and the other group keeps the tensor cores busy meanwhile.
#pragma once

#include "../tensor/scaled_methods.cuh"
#include "code_fragments.cuh"
#include "engine.cuh"
#include "stage_scales.cuh"

namespace tw {

template <int kColumns, int kLeastColumns, int kBuffers>
class ScaledEngine : public WgmmaEngine<kColumns, kLeastColumns, kAnyLayout, kBuffers> {
 public:
  static constexpr int kSums = kColumns / 2;

  using WgmmaEngine<kColumns, kLeastColumns, kAnyLayout, kBuffers>::WgmmaEngine;

  template <class Narrow, Format kFormat>
  TW_DEVICE void codes_by_halves(float (&total)[kSums], const Pass& pass) {
#pragma unroll
    for (float& sum : total) sum = 0;
    if constexpr (kColumns > kWidestForShortBlocks) {
      with_width<kLeastColumns, kWidestForLongBlocks>(this->columns(), [&](auto width) {
        add_steps<Narrow, kFormat, width.value, false>(total, pass.steps);
      });
    } else if (__builtin_expect(StageScales(this->arguments()).has_short_blocks(), false)) {
      add_narrow_steps<Narrow, kFormat, true>(total, pass.steps);
    } else {
      add_narrow_steps<Narrow, kFormat, false>(total, pass.steps);
    }
    undo_shrinking<Narrow, kFormat>(total);
  }

  TW_DEVICE void float8_products(float (&total)[kSums], const Pass& pass) {
    constexpr int kHalves = kColumns / kFloat8Columns;
    Ring& ring = this->ring_;
    ScaleReader scales(this->arguments(), this->first_row());
    const int held = scales.are_by_column() ? pass.steps - 1 : -1;  // Its scales are still needed.
    u32 stage;
#pragma unroll
    for (float& sum : total) sum = 0;
    with_float8_types([&](auto a_type, auto b_type) {
      int step = 0;
#pragma unroll 1
      do {
        float factors[kHalves][2];
        ring.wait_until_full();
        const SharedOperand<false> a{ring.address() + this->a_start_};
#pragma unroll
        for (int half = 0; half < kHalves; ++half) {
          const SharedOperand<false> b{ring.address() + half * kFloat8Columns * kLineBytes};
          float part[kFloat8Columns / 2];
          pin(part);
          begin_wgmma();
#pragma unroll
          for (int i = 0; i < a.kSlices; ++i) {
            wgmma<a_type.value, b_type.value>(part, a.slice(i), b.slice(i), i > 0);
          }
          commit_wgmma();
          if (half == 0) {
            scales.take_rows(ring, step);
            if (held < 0) scales.take_column_blocks(ring, step);
            const float of_rows[] = {scales.factor_of_row(0, step), scales.factor_of_row(1, step)};
#pragma unroll
            for (int i = 0; i < kHalves; ++i) {
              const float of_half = scales.of_columns(i, step);
              factors[i][0] = of_rows[0] * of_half, factors[i][1] = of_rows[1] * of_half;
              pin(factors[i]);
            }
            finish_before_waiting();
          }
          if (half + 1 == kHalves) stage = ring.start(), ring.advance();
          wait_for_wgmma<0>();
          pin(part);
          if (half + 1 == kHalves && step != held) ring.release_last();
#pragma unroll
          for (int i = 0; i < kFloat8Columns / 2; ++i) {
            float& sum = total[half * kFloat8Columns / 2 + i];
            sum = fmaf(part[i], factors[half][i / 2 % 2], sum);
          }
          pin(total);  // Or the compiler would give `part` two places.
        }
      } while (++step < pass.steps);
    });
    if (held >= 0) scale_columns(total, scales, stage);
  }

  TW_DEVICE void byte_products(float (&total)[kSums], const Pass& pass) {
    Ring& ring = this->ring_;
    ScaleReader scales(this->arguments(), this->first_row());
    ring.wait_until_full();
    scales.take_rows(ring, 0);
    if (!scales.are_by_column()) scales.take_column_blocks(ring, 0);
    const float of_columns = scales.of_columns(0, 0);
    const float factors[] = {scales.factor_of_row(0, 0), scales.factor_of_row(1, 0)};
    i32 whole[kSums] = {};  // Or they would keep their registers from tile to tile.
    pin(whole);
    const Lead lead = this->lead_for(pass.steps, 2);
    u32 stage;
    int step = 0;
#pragma unroll 1
    do {
      lead.yield_at(step);
      stage = ring.start();
      this->multiply(step == 0, [&](auto a, auto b) {
#pragma unroll
        for (int i = 0; i < a.kSlices; ++i) {
          wgmma<kColumns, i8, i8>(whole, a.slice(i), b.slice(i), step > 0 || i > 0);
        }
      });
    } while (++step < pass.steps);
    lead.finish();
    wait_for_wgmma<0>();
    pin(whole);
#pragma unroll
    for (int i = 0; i < kSums; ++i) total[i] = float(whole[i]) * factors[i / 2 % 2];
    if (scales.are_by_column()) return scale_columns(total, scales, stage);
    ring.release_last();
#pragma unroll
    for (float& sum : total) sum *= of_columns;
  }

 protected:
  // The sums of the blocks in a plane must fit the registers, beside the totals.
  static constexpr int kWidestForShortBlocks = 64, kWidestForLongBlocks = 160;

  // The compiler would wait for the tensor cores first, and then do what could have overlapped
  // them. It moves nothing across this loop, which ends at once.
  TW_DEVICE void finish_before_waiting() const { this->ring_.wait_until_full(); }

  TW_DEVICE void scale_columns(float (&total)[kSums], const ScaleReader& scales, u32 stage) const {
    scales.apply_by_column(total, stage);
    pin(total);
    __syncwarp();
    this->ring_.release_last();
  }

  template <class Visit>
  TW_DEVICE void with_float8_types(Visit visit) const {
    const auto with_type_of = [](const Coding& coding, auto use) {
      coding.format == Format::kE4M3 ? use(FormatTag<Format::kE4M3>{})
                                     : use(FormatTag<Format::kE5M2>{});
    };
    with_type_of(this->arguments().a_coding, [&](auto a) {
      with_type_of(this->arguments().b_coding, [&](auto b) { visit(a, b); });
    });
  }

  // Decoding takes longer than such instructions, so 48 columns can share the loop for 64.
  template <class Narrow, Format kFormat, bool kShort>
  TW_DEVICE void add_narrow_steps(float (&total)[kSums], int steps) {
    const int columns = this->columns();
    if (columns <= 16) return add_steps<Narrow, kFormat, 16, kShort>(total, steps);
    if (columns <= 32) return add_steps<Narrow, kFormat, 32, kShort>(total, steps);
    add_steps<Narrow, kFormat, 64, kShort>(total, steps);
  }

  // A stage has two planes of b. The codes for one are decoded while the other's are multiplied.
  // A plane has two short blocks, or half of a long one.
  template <class Narrow, Format kFormat, int kWidth, bool kShort, int N>
  TW_DEVICE void add_steps(float (&total)[N], int steps) {
    constexpr int kParts = kShort ? 2 : 1;
    Ring& ring = this->ring_;
    ScaleReader reader(this->arguments(), this->first_row());
    const bool has_zero_points = is_integer(kFormat) && reader.a().has_zero_points;
    const StripDecoder<Narrow, kFormat> decoder(ring, this->first_row());
    u32 slices[2][4][4];
    BlockScale scales[2][2];  // For each 32 terms of the plane, and each row.
    int step = 0;
    const auto decode = [&](int plane) {
      if (plane == 0) reader.take_rows(ring, step, has_zero_points);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        BlockScale& own = scales[i / 2][i % 2];
        if (kShort) own = reader.of_row(i % 2, 2 * plane + i / 2);
        if (!kShort && plane == 0) own = i < 2 ? reader.of_row(i, step) : scales[0][i % 2];
      }
      decoder.decode(slices[plane], ring, plane, scales);
#pragma unroll
      for (auto& words : slices[plane]) pin(words);
    };

    ring.wait_until_full();
    decode(0);
#pragma unroll 1
    do {
      float parts[kParts][kWidth / 2];
#pragma unroll
      for (int plane = 0; plane < 2; ++plane) {
        const SharedOperand<false> b{ring.address() + plane * (ring.layout().a_start / 2)};
        const float factors[2][2] = {{scales[0][0].factor, scales[0][1].factor},
                                     {scales[1][0].factor, scales[1][1].factor}};
        begin_wgmma();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          wgmma<false, Narrow>(parts[i / 2 % kParts], slices[plane][i], b.slice(i),
                               kShort ? i % 2 : plane || i);
        }
        commit_wgmma();
        if (plane == 1) {
          // After the last step it decodes whatever is there, which saves a branch.
          ring.advance();
          if (++step < steps) ring.wait_until_full();
          if (!kShort) wait_for_wgmma<1>();
        }
        decode(1 - plane);
        if (!kShort && plane == 0) continue;
        if (step < steps) finish_before_waiting();
        wait_for_wgmma<0>();
        if (plane == 1) ring.release_last();
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          pin(parts[part]);
#pragma unroll
          for (int i = 0; i < kWidth / 2; ++i) {
            total[i] = fmaf(parts[part][i], factors[part][i / 2 % 2], total[i]);
          }
        }
        pin<kWidth / 2>(total);
      }
    } while (step < steps);
  }
};

}  // namespace tw
