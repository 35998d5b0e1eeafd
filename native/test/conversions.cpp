// Finds a matrix's scales, encodes it and decodes it. Each step starts from the reference's result.
#include <algorithm>

#include "core/load.h"
#include "gemm/conversion.h"
#include "test/checks.h"
#include "test/codes.h"
#include "test/dice.h"

namespace tilewise::test {
namespace {

using namespace gemm;

// NaNs are equal, and zeros have signs.
template <class T>
bool same(const std::vector<T>& x, const std::vector<T>& y) {
  return std::equal(x.begin(), x.end(), y.begin(), [](T a, T b) {
    const auto bits = [](T value) { return bit_cast<uint64_t>(canonical(convert<double>(value))); };
    return bits(a) == bits(b);
  });
}

template <class T>
bool passes(Isa isa, Format format, Type type, Dice& dice) {
  const int64_t rows = dice.between(1, 20), columns = dice.between(1, dice.one_in(3) ? 300 : 40);
  Coding coding{};
  coding.format = format, coding.lines_are_rows = true;
  coding.block_lines = dice.one_in(2) ? 1 : dice.between(1, rows);
  coding.block_length = dice.one_in(3) ? columns : dice.between(1, columns);
  CodedMatrix expected(coding, rows, columns), found = expected;

  const bool by_rows = !dice.one_in(3);
  const int64_t row_step = by_rows ? columns : 1, column_step = by_rows ? 1 : rows;
  const auto for_each = [&](const auto& visit) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) visit(i, j, i * row_step + j * column_step);
    }
  };
  std::vector<T> values(rows * columns), decoded(values), wanted(values);
  const auto run = [&](Step step, std::vector<T>& array, CodedMatrix& codes, CodedMatrix& scales) {
    const Matrix matrix{{type}, row_step * size_of(type), column_step * size_of(type)};
    conversion_of(isa)({step, rows, columns, {}, matrix, expected.coding, dice.threads()},
                       reinterpret_cast<char*>(array.data()), codes.codes.data(),
                       scales.scale_bytes());
  };

  // With the largest code among them, the scale is one and many of these are ties.
  const bool has_ties = dice.one_in(2);
  const float largest = largest_of(format);
  for (T& value : values) {
    const double tie = std::ldexp(double(dice.between(-24, 24)), dice.between(-12, -2) / 4);
    const double plain = has_ties ? (dice.one_in(4) ? largest : std::min<double>(tie, largest))
                                  : std::ldexp(dice.normal(), dice.between(-18, 2));
    value = convert<T>(dice.one_in(3000) ? dice.one_of<double>({INFINITY, NAN}) : plain);
  }

  for_each([&](int64_t i, int64_t j, int64_t at) {
    const float size = std::abs(convert<float>(values[at]));
    float& scale = expected.scale(i, j);
    scale = std::isfinite(size) && scale == scale ? std::max(scale, size / largest) : NAN;
  });
  run(Step::find_scales, values, found, found);

  for_each([&](int64_t i, int64_t j, int64_t at) {
    const float scale = expected.scale(i, j);
    expected.put(i, j, nearest_code(format, scale > 0 ? convert<float>(values[at]) / scale : 0));
    wanted[at] = convert<T>(expected.value(i, j));
  });
  std::fill(found.codes.begin(), found.codes.end(), char(0x55));
  run(Step::encode, values, found, expected);
  run(Step::decode, decoded, expected, expected);
  return same(found.scales, expected.scales) && found.codes == expected.codes &&
         same(decoded, wanted);
}

}  // namespace

bool conversion_passes(Isa isa, Format format, uint64_t seed) {
  Dice dice(seed);
  const Type type = dice.type_between(Type::float16, Type::float64);
  if (type == Type::float16) return passes<Float16>(isa, format, type, dice);
  if (type == Type::bfloat16) return passes<BFloat16>(isa, format, type, dice);
  if (type == Type::float32) return passes<float>(isa, format, type, dice);
  return passes<double>(isa, format, type, dice);
}

}  // namespace tilewise::test
