#include "test/codes.h"

#include <algorithm>
#include <cmath>

#include "core/sizes.h"

namespace tilewise::test {
namespace {

using gemm::Format;

float small_float(int code, int exponent_bits, int mantissa_bits) {
  const int mantissa = code % (1 << mantissa_bits);
  const int exponent = (code >> mantissa_bits) % (1 << exponent_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const float size = std::ldexp(float(mantissa + (exponent ? 1 << mantissa_bits : 0)),
                                std::max(exponent, 1) - bias - mantissa_bits);
  return code >> (exponent_bits + mantissa_bits) ? -size : size;
}

}  // namespace

float value_of(Format format, int code) {
  const int size = code % 128;
  if (format == Format::int8) return code < 128 ? code : code - 256;
  if (format == Format::int4) return code - 8;
  if (format == Format::e2m1) return small_float(code, 2, 1);
  if (format == Format::e4m3) return size == 127 ? NAN : small_float(code, 4, 3);
  if (size == 124) return code < 128 ? INFINITY : -INFINITY;
  return size > 124 ? NAN : small_float(code, 5, 2);
}

int count_codes(Format format) {
  return format == Format::int4 || format == Format::e2m1 ? 16 : 256;
}

float largest_of(Format format) {
  constexpr float kLargest[] = {127, 7, 448, 57344, 6};
  return kLargest[int(format)];
}

int nearest_code(Format format, float value) {
  const float largest = largest_of(format);
  value = std::clamp(value, -largest, largest);
  if (format == Format::int8) return int(std::nearbyint(value)) & 255;
  if (format == Format::int4) return int(std::nearbyint(value)) + 8;
  const double size = std::abs(value);
  int code = 0;
  for (; value_of(format, code) < largest; ++code) {
    const double middle = (value_of(format, code) + value_of(format, code + 1)) / 2.0;
    if (size < middle || (size == middle && code % 2 == 0)) break;
  }
  return std::signbit(value) ? code + count_codes(format) / 2 : code;
}

CodedMatrix::CodedMatrix(const gemm::Coding& given, int64_t lines, int64_t length) : coding(given) {
  const int64_t in_byte = count_codes(coding.format) == 16 ? 2 : 1;
  coding.line_stride = round_up(ceil_div(length, in_byte), 16);
  coding.scale_step = coding.has_zero_points ? 8 : 4;
  coding.scale_line_stride = ceil_div(length, coding.block_length) * coding.scale_step;
  codes.assign(lines * coding.line_stride, char(coding.format == Format::int4 ? 0x88 : 0));
  scales.resize(ceil_div(lines, coding.block_lines) * coding.scale_line_stride / 4);
}

// In a chunk of 4-bit codes, bits 4j to 4j + 3 of word h hold code 8j + h.
CodedMatrix::Field CodedMatrix::locate(int64_t line, int64_t position) {
  char* start = &codes[line * coding.line_stride];
  if (count_codes(coding.format) == 256) return {start[position], 0};
  const int j = position % 32 / 8, h = position % 8;
  return {start[position / 32 * 16 + 2 * h + j / 2], 4 * (j % 2)};
}

void CodedMatrix::put(int64_t line, int64_t position, int code) {
  const auto [byte, shift] = locate(line, position);
  byte = char((byte & ~((count_codes(coding.format) - 1) << shift)) | code << shift);
}

float& CodedMatrix::scale(int64_t line, int64_t position) {
  return scales[(line / coding.block_lines * coding.scale_line_stride +
                 position / coding.block_length * coding.scale_step) /
                4];
}

float CodedMatrix::value(int64_t line, int64_t position) {
  const auto [byte, shift] = locate(line, position);
  const float code = value_of(coding.format, (uint8_t(byte) >> shift) % count_codes(coding.format));
  const float* block = &scale(line, position);
  return (code - (coding.has_zero_points ? block[1] : 0)) * block[0];
}

}  // namespace tilewise::test
