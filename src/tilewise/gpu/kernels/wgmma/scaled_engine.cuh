// The main loops of tensor/scaled_methods.cuh. A warp group waits for the sum of each block before
// it scales it, and the other group keeps the tensor cores busy meanwhile.
#pragma once

#include "../tensor/scaled_methods.cuh"
#include "code_fragments.cuh"
#include "engine.cuh"

namespace tw {

template <int kColumns, int kLeastColumns>
class ScaledEngine : public WgmmaEngine<kColumns, kLeastColumns, kAnyLayout> {
 public:
  static constexpr int kSums = kColumns / 2;

  using WgmmaEngine<kColumns, kLeastColumns, kAnyLayout>::WgmmaEngine;

  // A stage has two planes of b, for 64 terms each. Scales are read one step ahead.
  template <class Narrow>
  TW_DEVICE void codes_by_halves(float (&total)[kSums], const Pass& pass, const RowScales& rows) {
    const Coding& coding = this->arguments().a_coding;
    const bool has_short_blocks = coding.k_stride && coding.block_terms.value % kScaledTerms;
    Ring& ring = this->ring_;
    BlockScale next[4][2];
    const auto read_scales = [&](int k) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const bool is_own = i < 2 || has_short_blocks;
        next[i / 2][i % 2] = is_own ? rows.scale(i % 2, k + i / 2 * kChunkCodes) : BlockScale{};
      }
    };
#pragma unroll
    for (float& sum : total) sum = 0;
    int k = pass.first_step * kScaledTerms, left = pass.steps;
    read_scales(k);
#pragma unroll 1
    do {
      BlockScale scales[4][2];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        scales[i / 2][i % 2] = has_short_blocks ? next[i / 2][i % 2] : next[0][i % 2];
      }
      read_scales(k += kScaledTerms);
      ring.wait_until_full();
      u32 slices[8][4];
      with_format(coding.format, [&](auto tag) {
        decode_strip<Narrow, tag.value>(slices, ring.start() + ring.layout().a_start,
                                        this->first_row(), scales);
      });
      with_width<kLeastColumns, kColumns>(this->columns(), [&](auto width) {
        has_short_blocks ? add_blocks<Narrow, width.value, 2>(total, slices, scales)
                         : add_blocks<Narrow, width.value, 8>(total, slices, scales);
      });
      ring.advance();
      ring.release_last();
    } while (--left);
  }

  TW_DEVICE void float8_products(float (&total)[kSums], const Pass& pass, const RowScales& rows,
                                 const ColumnScales<kColumns>& columns) {
    constexpr int kHalves = kColumns / kFloat8Columns;
    Ring& ring = this->ring_;
    float of_rows[2], of_columns;
    const auto read_scales = [&](int k) {
      of_rows[0] = rows.factor(0, k), of_rows[1] = rows.factor(1, k);
      of_columns = columns.of_own_block(k);
    };
    const bool follow_k = this->arguments().a_coding.k_stride | this->arguments().b_coding.k_stride;
#pragma unroll
    for (float& sum : total) sum = 0;
    int k = pass.first_step * kScaledTerms, left = pass.steps;
    read_scales(k);
    with_float8_types([&](auto a_type, auto b_type) {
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
#pragma unroll
            for (int i = 0; i < kHalves; ++i) {
              const float of_half = __shfl_sync(~0u, of_columns, i * kWarp / kHalves);
              factors[i][0] = of_rows[0] * of_half, factors[i][1] = of_rows[1] * of_half;
            }
            if (follow_k) read_scales(k += kScaledTerms);
          }
          wait_for_wgmma<0>();
          pin(part);
          if (half + 1 == kHalves) ring.advance(), ring.release_last();
#pragma unroll
          for (int i = 0; i < kFloat8Columns / 2; ++i) {
            float& sum = total[half * kFloat8Columns / 2 + i];
            sum = fmaf(part[i], factors[half][i / 2 % 2], sum);
          }
          pin(total);  // Or the compiler would give `part` two places.
        }
      } while (--left);
    });
  }

 private:
  static constexpr int kFloat8Columns = 128;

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

  // A block is kSlices long.
  template <class Narrow, int kWidth, int kSlices>
  TW_DEVICE void add_blocks(float (&total)[kSums], u32 (&slices)[8][4],
                            const BlockScale (&scales)[4][2]) const {
    const Ring& ring = this->ring_;
#pragma unroll
    for (int first = 0; first < 8; first += kSlices) {
      float part[kWidth / 2];
      pin(part);
#pragma unroll
      for (int i = first; i < first + kSlices; ++i) pin(slices[i]);
      begin_wgmma();
#pragma unroll
      for (int i = first; i < first + kSlices; ++i) {
        const SharedOperand<false> b{ring.address() + i / 4 * (ring.layout().a_start / 2)};
        wgmma<false, Narrow>(part, slices[i], b.slice(i % 4), i > first);
      }
      commit_wgmma();
      wait_for_wgmma<0>();
      pin(part);
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) {
        total[i] = fmaf(part[i], scales[first / 2][i / 2 % 2].factor, total[i]);
      }
    }
  }
};

}  // namespace tw
