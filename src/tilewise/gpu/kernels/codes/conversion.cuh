// Between floats and codes. core/conversion.py defines the bits. A row's columns count as k here.
#pragma once

#include "coding.cuh"

namespace tw {

constexpr int kConversionThreads = 256;

struct ConversionAxis {
  i64 size, values, codes, scales;  // The last three are strides.
};

struct ConversionArguments {
  Operand values, codes;
  i32 rows, columns;
  i64 items;  // For `find_scales` the parts of all blocks; else the chunks of all rows.
  float
      largest;  // Of the codes. With zero, `find_scales` leaves the largest magnitudes as they are.
  i32 parts;    // Of a block. Each has a result of its own ...
  i32 log_team;  // ... and this many threads.
  i32 axis_count;
  ConversionAxis axes[kMaxAxes];  // Innermost first.
  Coding coding;
};

// Takes the innermost of nested loops off an index.
TW_DEVICE u32 take_position(u64& index, u32 size) {
  const u64 outer = index / size;
  const u32 position = index - outer * size;
  index = outer;
  return position;
}

TW_DEVICE ConversionAxis offsets_of(const ConversionArguments& arguments, u64 matrix) {
  ConversionAxis offsets = {};
#pragma unroll 1
  for (int i = 0; i < arguments.axis_count; ++i) {
    const ConversionAxis& axis = arguments.axes[i];
    const u32 at = take_position(matrix, axis.size);
    offsets.values += at * axis.values, offsets.codes += at * axis.codes;
    offsets.scales += at * axis.scales;
  }
  return offsets;
}

using RealFloats = OneOf<Half, BFloat, float, double>;

// The first `count` from this address on, in a row. The others are zero.
TW_DEVICE void load_eight(float (&values)[8], const Operand& operand, const char* first,
                          int count) {
  const Encoding encoding = operand.encoding;
  const auto address = [&](int i) { return first + i * operand.k_stride; };
  if (encoding.swapped || encoding.unaligned) {
#pragma unroll 1
    for (int i = 0; i < 8; ++i) {
      const float value = i < count ? load_bytewise<float, true>(address(i), encoding) : 0;
      // Indexing by i would move the array out of its registers.
#pragma unroll
      for (int j = 0; j < 7; ++j) values[j] = values[j + 1];
      values[7] = value;
    }
  } else {
    RealFloats::with(encoding.type, [&](auto stored) {
      using S = decltype(stored);
      if (count >= 8 && operand.k_stride == sizeof(S) && u64(first) % 16 == 0) {
        Runs<S, 1, 8>(first, 0, 1).convert_to(values);
      } else {
        load_as<S>(values, address, [&](int i) { return i < count; });
      }
    });
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = i < count ? with_signs(values[i], encoding) : 0;
}

TW_DEVICE float scale_for(u32 magnitude, float largest) {
  constexpr u32 kInfinity = 0x7f800000u, kNan = 0x7fc00000u;
  if (magnitude >= kInfinity) return bit_cast<float>(kNan);
  const float scale = bit_cast<float>(magnitude) / largest;
  return bit_cast<float>(bit_cast<u32>(scale) - (bit_cast<u32>(scale * largest) == kInfinity));
}

// The results are dense, in the order of the items. Magnitudes compare as their bits do, with NaNs
// above all.
TW_DEVICE void find_scales(const ConversionArguments& arguments) {
  __shared__ u32 maxima[kConversionThreads];
  const Operand& values = arguments.values;
  const u32 team = 1 << arguments.log_team, member = threadIdx.x & (team - 1);
  const u64 item = (u64(blockIdx.x) * kConversionThreads + threadIdx.x) >> arguments.log_team;
  const bool exists = item < arguments.items;
  u32 most = 0;
  if (exists && arguments.rows && arguments.columns) {
    const u32 height = arguments.coding.block_rows.value,
              width = arguments.coding.block_terms.value;
    u64 index = item;
    const u32 part = take_position(index, arguments.parts);
    const u32 left = take_position(index, (arguments.columns - 1) / width + 1) * width;
    const u32 top = take_position(index, (arguments.rows - 1) / height + 1) * height;
    const u32 columns = smaller(width, arguments.columns - left), runs = (columns + 7) / 8;
    const u64 end = u64(smaller(height, arguments.rows - top)) * runs;
    const char* corner = values.data + offsets_of(arguments, index).values +
                         top * values.row_stride + left * values.k_stride;
#pragma unroll 1
    for (u64 at = part * team + member; at < end; at += arguments.parts * team) {
      u64 row = at;
      const u32 column = 8 * take_position(row, runs);
      float run[8];
      load_eight(run, values, corner + i64(row) * values.row_stride + column * values.k_stride,
                 columns - column);
#pragma unroll
      for (float value : run) most = larger(most, bit_cast<u32>(value) & 0x7fffffffu);
    }
  }
#pragma unroll 1
  for (u32 half = team / 2; half; half /= 2) {
    if (member >= half && member < 2 * half) maxima[threadIdx.x] = most;
    __syncthreads();
    if (member < half) most = larger(most, maxima[threadIdx.x + half]);
  }
  if (!exists || member) return;
  const float largest = arguments.largest;
  ((float*)arguments.coding.scales)[item] =
      largest ? scale_for(most, largest) : bit_cast<float>(most);
}

// A thread's 32 columns of one row.
struct ConversionItem {
  bool exists;
  u32 column;
  int count;
  char* values;
  CodedRow row;

  TW_DEVICE explicit ConversionItem(const ConversionArguments& arguments) {
    u64 index = u64(blockIdx.x) * kConversionThreads + threadIdx.x;
    exists = index < arguments.items;
    column = kChunkCodes * take_position(index, (arguments.columns - 1) / kChunkCodes + 1);
    count = arguments.columns - column;
    const u32 line = take_position(index, arguments.rows);
    const ConversionAxis offsets = offsets_of(arguments, index);
    const Operand& floats = arguments.values;
    values =
        (char*)floats.data + offsets.values + line * floats.row_stride + column * floats.k_stride;
    const Coding& coding = arguments.coding;
    row = CodedRow(arguments.codes, coding, offsets.codes, coding.scales + offsets.scales, line);
  }
};

TW_DEVICE void encode_values(const ConversionArguments& arguments) {
  const ConversionItem item(arguments);
  if (!item.exists) return;
  const Coding& coding = arguments.coding;
  const bool is_packed = has_4_bits(coding.format);
  Vector<u32, 4> words = {};
  auto* target = (Vector<u32, 4>*)(item.row.codes() + (item.column >> is_packed));
#pragma unroll 1
  for (int first = 0; first < kChunkCodes; first += 8) {
    float run[8], scale;
    load_eight(run, arguments.values, item.values + first * arguments.values.k_stride,
               item.count - first);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const u32 column = item.column + smaller(first + i, item.count - 1);
      if (i == 0 || !coding.whole_chunks) scale = item.row.scale(coding, column).factor;
      run[i] = scale > 0 ? fminf(fmaxf(run[i] / scale, -arguments.largest), arguments.largest) : 0;
    }
    if (!is_packed) words = {{words.at[2], words.at[3]}};
    with_format(coding.format, [&](auto tag) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const u32 code = encode<tag.value>(run[i]);
        if (has_4_bits(tag.value)) {
          words.at[i / 2] |= code << (i % 2 * 16 + first / 2);
        } else {
          words.at[2 + i / 4] |= code << i % 4 * 8;
        }
      }
    });
    if (is_packed ? first == 24 : first % 16 && first - 8 < item.count) *target++ = words;
  }
}

TW_DEVICE void decode_values(const ConversionArguments& arguments) {
  const ConversionItem item(arguments);
  if (!item.exists) return;
  const Coding& coding = arguments.coding;
  const i64 stride = arguments.values.k_stride;
  const bool is_whole = coding.whole_chunks && item.count >= kChunkCodes;
  Chunk chunk;
  if (is_whole) chunk.fetch(item.row, coding, item.column);
#pragma unroll 1
  for (int first = 0; first < smaller(item.count, kChunkCodes); first += 8) {
    float run[8];
    if (is_whole) {
      with_format(coding.format, [&](auto tag) { chunk.take<tag.value>(run); });
    } else {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const u32 column = item.column + smaller(first + i, item.count - 1);
        run[i] = item.row.value(arguments.codes, coding, column);
      }
    }
    RealFloats::with(arguments.values.encoding.type, [&](auto stored) {
      using S = decltype(stored);
      Vector<S, 8> rounded;
#pragma unroll
      for (int i = 0; i < 8; ++i) rounded.at[i] = canonical(convert<S>(run[i]));
      char* target = item.values + first * stride;
      if (item.count - first >= 8 && stride == sizeof(S) && u64(target) % 16 == 0) {
        using Words = Vector<u32, 2 * sizeof(S)>;
        *(Words*)target = bit_cast<Words>(rounded);
        return;
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (first + i < item.count) *(S*)(target + i * stride) = rounded.at[i];
      }
    });
  }
}

}  // namespace tw
