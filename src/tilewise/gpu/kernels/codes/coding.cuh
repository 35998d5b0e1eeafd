// An operand of codes, seen as rows × k, whose values are (code - zero point) * scale.
#pragma once

#include "../product/operand.cuh"
#include "../product/schedule.cuh"
#include "formats.cuh"

namespace tw {

struct BlockScale {
  float factor, zero_point;
};

struct Coding {
  const char* scales;        // Or null, for plain FP8.
  i64 row_stride, k_stride;  // From block to block.
  Divisor block_rows, block_terms;
  float sign;  // In place of scales.
  Format format;
  bool has_zero_points;
  bool packs_k;       // Chunks of 4-bit codes run along k, and not across the rows.
  bool whole_chunks;  // 32 terms from any multiple of 32 on are dense, aligned, and in one block.
  i64 batch_strides[kMaxAxes];  // Of the scales.

  TW_DEVICE const char* scales_of(const Shape& shape, u32 batch) const {
    i64 offset = 0;
#pragma unroll 1
    for (int i = 0; i < shape.axis_count; ++i) {
      offset += position_on(shape.axes[i], batch) * batch_strides[i];
    }
    return scales + offset;
  }

  TW_DEVICE const char* of_row(const char* of_matrix, u32 row) const {
    return of_matrix + block_rows.into(row) * row_stride;
  }

  TW_DEVICE i64 offset_of(u32 k) const { return block_terms.into(k) * k_stride; }

  TW_DEVICE float factor_at(const char* address) const {
    return scales ? *(const float*)address : sign;
  }

  TW_DEVICE BlockScale scale_at(const char* address) const {
    return {factor_at(address), has_zero_points ? ((const float*)address)[1] : 0};
  }
};

// One row of codes with its scales.
class CodedRow {
 public:
  TW_DEVICE CodedRow() {}

  TW_DEVICE CodedRow(const Operand& operand, const Coding& coding, i64 offset, const char* scales,
                     u32 row)
      : scales_(coding.of_row(scales, row)), shift_(row % kChunkCodes / 8 * 4) {
    const bool is_across = has_4_bits(coding.format) && !coding.packs_k;
    codes_ = operand.data + offset + (is_across ? word_of(row) : row * operand.row_stride);
  }

  TW_DEVICE const char* codes() const { return codes_; }

  TW_DEVICE BlockScale scale(const Coding& coding, u32 k) const {
    return coding.scale_at(scales_ + coding.offset_of(k));
  }

  // For any layout, and slow.
  TW_DEVICE float value(const Operand& operand, const Coding& coding, u32 k) const {
    const bool is_packed = has_4_bits(coding.format);
    const char* at = codes_ + (is_packed && coding.packs_k ? word_of(k) : k * operand.k_stride);
    const u32 shift = coding.packs_k ? k % kChunkCodes / 8 * 4 : shift_;
    const u32 bits = is_packed ? *(const u16*)at >> shift : *(const u8*)at;
    const BlockScale own = scale(coding, k);
    float code;
    with_format(coding.format, [&](auto tag) { code = decode<tag.value>(bits, own.zero_point); });
    return code * own.factor;
  }

 private:
  static TW_DEVICE i64 word_of(u32 index) { return index / kChunkCodes * 16 + index % 8 * 2; }

  const char *codes_, *scales_;
  u32 shift_;
};

// 32 terms of a row that has `whole_chunks`, in registers.
class Chunk {
 public:
  TW_DEVICE void fetch(const CodedRow& row, const Coding& coding, u32 k) {
    const bool is_packed = has_4_bits(coding.format);
    const Words* at = (const Words*)(row.codes() + (k >> is_packed));
    words_[0] = at[0];
    words_[1] = is_packed ? Words{} : at[1];
    scale_ = row.scale(coding, k);
  }

  // Gives the next eight values at each call.
  template <Format kFormat>
  TW_DEVICE void take(float (&values)[8]) {
    u32* const first = words_[0].at;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const u32 bits = has_4_bits(kFormat) ? first[i / 2] >> i % 2 * 16 : first[i / 4] >> i % 4 * 8;
      values[i] = decode<kFormat>(bits, scale_.zero_point) * scale_.factor;
    }
#pragma unroll
    for (int i = 0; i < 6; ++i) {
      if (!has_4_bits(kFormat)) {
        words_[i / 4].at[i % 4] = words_[(i + 2) / 4].at[(i + 2) % 4];
      } else if (i < 4) {
        first[i] >>= 4;
      }
    }
  }

 private:
  using Words = Vector<u32, 4>;

  Words words_[2] = {};
  BlockScale scale_ = {};
};

}  // namespace tw
