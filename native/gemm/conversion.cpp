// Each step takes tiles of float32 through the cache. Packing and finishing deal with the values'
// type and strides.
#include "gemm/conversion.h"

#include <algorithm>

#include "core/load.h"
#include "core/parallel.h"
#include "gemm/packing_routines.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

constexpr int64_t kTileRows = 16, kTileColumns = kLongestDecoded;
constexpr int64_t kValuesInTask = 1 << 16;

struct Tile {
  Region values;
  Codes codes;
};

// Calls visit(line, start, end, scale) for each part of a row that lies in one block.
template <class Visitor>
void for_each_run(const Tile& tile, const Visitor& visit) {
  const Coding& coding = *tile.codes.coding;
  const int64_t first = tile.codes.position / coding.block_length * coding.scale_step;
  const int64_t first_end = coding.block_length - tile.codes.position % coding.block_length;
  for (int64_t line = 0; line < tile.values.rows; ++line) {
    char* scale = scales_of(tile.codes, line) + first;
    for (int64_t start = 0, end = first_end; start < tile.values.columns;
         start = end, end += coding.block_length, scale += coding.scale_step) {
      visit(line, start, std::min(end, tile.values.columns), scale);
    }
  }
}

void read_values(const Region& values, float* floats) {
  pack(values, {Type::float32, 1, 1, 0}, {reinterpret_cast<char*>(floats), 4 * kTileColumns, 4, 0});
}

// Magnitudes are ordered as their bits are, with NaN on top. Other threads may share a block.
void raise_peaks(const Tile& tile, float* floats) {
  read_values(tile.values, floats);
  for_each_run(tile, [=](int64_t line, int64_t start, int64_t end, char* scale) {
    int32_t found = 0;
    for (int64_t i = start; i < end; ++i) {
      found = std::max(found, bit_cast<int32_t>(floats[line * kTileColumns + i]) & INT32_MAX);
    }
    auto* peak = reinterpret_cast<int32_t*>(scale);
    int32_t seen = __atomic_load_n(peak, __ATOMIC_RELAXED);
    while (seen < found && !__atomic_compare_exchange_n(peak, &seen, found, true, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED)) {
    }
  });
}

float scale_for(float peak, float largest) {
  if (!std::isfinite(peak)) return std::numeric_limits<float>::quiet_NaN();
  const float scale = peak / largest;
  return std::isinf(scale * largest) ? bit_cast<float>(bit_cast<uint32_t>(scale) - 1) : scale;
}

// Adding a number whose last place is the code's does the rounding, and leaves a count in its bits.
void round_to_codes(const FormatTraits format, const float* __restrict ratios, int64_t count,
                    uint8_t* __restrict codes) {
  const auto clamped = [=](float x) { return std::min(std::abs(x), format.largest); };
  if (!format.mantissa) {
    const int offset = format.bits == 4 ? 8 : 0;
    for (int64_t i = 0; i < count; ++i) {
      const float rounded = std::copysign(clamped(ratios[i]), ratios[i]) + 0x1.8p23f;
      codes[i] = uint8_t(bit_cast<uint32_t>(rounded) + offset);
    }
    return;
  }
  const uint32_t least = format.least_normal + 127;
  for (int64_t i = 0; i < count; ++i) {
    const float size = clamped(ratios[i]);
    const uint32_t exponent = std::max(bit_cast<uint32_t>(size) >> 23, least);
    const uint32_t rounder = (exponent + 23 - format.mantissa) << 23;
    const uint32_t units = bit_cast<uint32_t>(size + bit_cast<float>(rounder)) - rounder;
    const uint32_t sign = bit_cast<uint32_t>(ratios[i]) >> 31 << (format.bits - 1);
    codes[i] = uint8_t(sign | (((exponent - least) << format.mantissa) + units));
  }
}

void pack_nibbles(const uint8_t* codes, int64_t count, char* chunk) {
  using Words [[gnu::vector_size(16)]] = uint16_t;
  using Eight [[gnu::vector_size(8)]] = uint8_t;
  for (const uint8_t* end = codes + count; codes < end; chunk += kChunkBytes) {
    Words words{};
    for (int shift = 0; shift < 16; shift += 4, codes += 8) {
      words |= __builtin_convertvector(load<Eight>(codes), Words) << shift;
    }
    store(chunk, words);
  }
}

void encode(const Tile& tile, float* floats) {
  read_values(tile.values, floats);
  for_each_run(tile, [=](int64_t line, int64_t start, int64_t end, const char* address) {
    const float scale = load<float>(address);
    float* row = floats + line * kTileColumns;
    for (int64_t i = start; i < end; ++i) row[i] = scale > 0 ? row[i] / scale : 0;
  });
  const FormatTraits& format = traits_of(tile.codes.coding->format);
  const int64_t padded = round_up(tile.values.columns, 8 * kChunkBytes / format.bits);
  uint8_t nibbles[kTileColumns];
  for (int64_t line = 0; line < tile.values.rows; ++line, floats += kTileColumns) {
    char* target = line_of(tile.codes, line) + tile.codes.position * format.bits / 8;
    std::fill(floats + tile.values.columns, floats + padded, 0.0f);
    round_to_codes(format, floats, padded,
                   format.bits == 4 ? nibbles : reinterpret_cast<uint8_t*>(target));
    if (format.bits == 4) pack_nibbles(nibbles, padded, target);
  }
}

void write_values(const Tile& tile, float* floats) {
  decode(tile.codes, tile.values.rows, tile.values.columns, floats);
  finish(reinterpret_cast<char*>(floats), 4 * tile.values.columns,
         {Type::float32, Type::float32, true, {}, {}, {}}, tile.values, {});
}

int64_t count_matrices(const Conversion& how) {
  int64_t count = 1;
  for (const Conversion::Axis& axis : how.batch) count *= axis.size;
  return count;
}

void for_each_tile(const Conversion& how, char* values, char* codes, char* scales,
                   void (*work)(const Tile&, float* floats)) {
  const int64_t across = ceil_div(how.columns, kTileColumns);
  const int64_t in_matrix = across * ceil_div(how.rows, kTileRows);
  const int64_t tiles = in_matrix * count_matrices(how);
  if (tiles == 0) return;
  const int64_t in_task =
      kValuesInTask / (std::min(how.rows, kTileRows) * std::min(how.columns, kTileColumns));
  parallel_for(how.threads, ceil_div(tiles, in_task), [&](int64_t task) {
    alignas(64) float floats[kTileRows * kTileColumns];
    for (int64_t tile = task * in_task; tile < std::min(tiles, (task + 1) * in_task); ++tile) {
      Matrix matrix = how.values;
      matrix.data = values;
      int64_t offset = 0, item = tile / in_matrix;
      for (auto axis = how.batch.rbegin(); item > 0; item /= axis->size, ++axis) {
        matrix.data += item % axis->size * axis->value_stride;
        offset += item % axis->size * axis->code_stride;
      }
      const int64_t row = tile % in_matrix / across * kTileRows;
      const int64_t column = tile % across * kTileColumns;
      work({region(matrix, row, std::min(kTileRows, how.rows - row), column,
                   std::min(kTileColumns, how.columns - column)),
            moved(codes_at(how.coding, codes, scales, offset), row, column)},
           floats);
    }
  });
}

void find_scales(const Conversion& how, char* values, char* scales) {
  const int64_t count = count_matrices(how) *
                        std::max<int64_t>(ceil_div(how.rows, how.coding.block_lines), 1) *
                        std::max<int64_t>(ceil_div(how.columns, how.coding.block_length), 1);
  auto* peaks = reinterpret_cast<float*>(scales);
  std::fill_n(peaks, count, 0.0f);
  for_each_tile(how, values, values, scales, raise_peaks);  // The codes are never touched.
  const float largest = traits_of(how.coding.format).largest;
  parallel_for(how.threads, ceil_div(count, kValuesInTask), [=](int64_t task) {
    for (int64_t i = task * kValuesInTask; i < std::min(count, (task + 1) * kValuesInTask); ++i) {
      peaks[i] = scale_for(peaks[i], largest);
    }
  });
}

}  // namespace

void run_conversion(const Conversion& how, char* values, char* codes, char* scales) {
  if (how.step == Step::find_scales) return find_scales(how, values, scales);
  for_each_tile(how, values, codes, scales, how.step == Step::encode ? encode : write_values);
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
