// From codes of any format and block to float32, a tile at a time.
#include <algorithm>

#include "core/load.h"
#include "gemm/packing_routines.h"
#include "gemm/runs.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

constexpr int64_t kTileValues = 4096;
constexpr int64_t kChunkCodes = 32;
constexpr int64_t kLinesAhead = 8;

// Gives each code of some chunks a byte, as its FormatTraits say.
void unpack_nibbles(Format format, const char* chunk, int64_t chunks, char* bytes) {
  using Words [[gnu::vector_size(16)]] = uint16_t;
  using Eight [[gnu::vector_size(8)]] = uint8_t;
  for (; chunks > 0; --chunks, chunk += kChunkBytes) {
    const Words words = load<Words>(chunk);
    for (int shift = 0; shift < 16; shift += 4, bytes += 8) {
      const Words x = words >> shift;
      const Words byte = format == Format::int4 ? (x & 15) - 8 : (x & 8) << 4 | (x & 7) << 2;
      store(bytes, __builtin_convertvector(byte, Eight));
    }
  }
}

}  // namespace

void decode(const Codes& codes, int64_t lines, int64_t length, float* values) {
  const Coding& coding = *codes.coding;
  const FormatTraits& format = traits_of(coding.format);
  const Converter to_float = converter(format.byte, Type::float32);
  const float unit = format.byte_unit;
  const int64_t skipped = format.bits == 4 ? codes.position % kChunkCodes : 0;
  const int64_t offset = (codes.position - skipped) * format.bits / 8;
  const int64_t first_scale = codes.position / coding.block_length * coding.scale_step;
  const int64_t first_end = coding.block_length - codes.position % coding.block_length;
  alignas(64) char unpacked[kLongestDecoded + 2 * kChunkCodes];

  for (int64_t line = 0; line < lines; ++line, values += length) {
    const char* bytes = line_of(codes, line) + offset;
    for (int64_t at = 0; at < length * format.bits / 8; at += 64) {
      __builtin_prefetch(bytes + kLinesAhead * coding.line_stride + at);
    }
    if (format.bits == 4) {
      unpack_nibbles(coding.format, bytes, ceil_div(skipped + length, kChunkCodes), unpacked);
      bytes = unpacked + skipped;
    }
    to_float(bytes, reinterpret_cast<char*>(values), length);
    const char* block = scales_of(codes, line) + first_scale;
    for (int64_t start = 0, end = first_end; start < length; block += coding.scale_step) {
      const float scale = load<float>(block);
      const float zero = coding.has_zero_points ? load<float>(block + sizeof(float)) : 0;
      for (int64_t i = start, stop = std::min(end, length); i < stop; ++i) {
        values[i] = (values[i] * unit - zero) * scale;
      }
      start = end, end += coding.block_length;
    }
  }
}

void pack_codes(const Codes& codes, bool along_k, int64_t lines, int64_t depth,
                const PackFormat& format, const Words& target) {
  // A tile is long the way the codes lie, and has whole micropanels.
  const int64_t unit = std::max(format.micropanel_lines, 1);
  const int64_t most_lines = along_k ? round_up(16, unit) : kLongestDecoded / unit * unit;
  const int64_t most_depth = std::min(kTileValues / most_lines / 16 * 16, kLongestDecoded);
  const int64_t step = format.micropanel_lines ? target.step_stride : size_of(format.element);
  alignas(64) float tile[kTileValues];
  for (int64_t line = 0; line < lines; line += most_lines) {
    Words part = target;
    part.data += format.micropanel_lines ? line / format.micropanel_lines * target.micropanel_stride
                                         : line * target.line_stride;
    for (int64_t k = 0; k < depth; k += most_depth, part.data += most_depth * step) {
      Codes corner = codes;
      corner.line += along_k ? line : k, corner.position += along_k ? k : line;
      const int64_t rows = std::min(most_lines, lines - line);
      const int64_t columns = std::min(most_depth, depth - k);
      const int64_t count = along_k ? rows : columns, length = along_k ? columns : rows;
      decode(corner, count, length, tile);
      const Region values{
          {{Type::float32}, 4 * length, 4, reinterpret_cast<char*>(tile)}, count, length};
      pack(along_k ? values : transposed(values), format, part);
    }
  }
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
