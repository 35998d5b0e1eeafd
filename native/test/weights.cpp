// Few rows times weights, against the reference loop on their values as float32. Where the order
// is free, the values are such that every order gives the same bits.
#include <algorithm>

#include "core/load.h"
#include "gemm/plan.h"
#include "test/checks.h"
#include "test/codes.h"
#include "test/dice.h"
#include "test/reference.h"

namespace tilewise::test {
namespace {

using namespace gemm;

class Maker : Dice {
 public:
  Maker(Isa isa, Weight weight, uint64_t seed) : Dice(seed), weight_(weight) {
    p_.m = one_in(3) ? 1 : between(2, 11), p_.n = between(1, 80), p_.k = between(64, 400);
    if (one_in(2)) p_.k -= p_.k % kDotSteps;
    p_.accumulator = Type::float32;
    p_.reproducible = weight > Weight::e2m1 || one_in(2);
    p_.a = {{Type::float32}, 4 * p_.k, 4}, p_.c = {{Type::float32}, 4 * p_.n, 4};
    const bool unfused = isa == Isa::portable && !p_.reproducible;
    plan_.kernel = find_kernel(isa, unfused ? "unfused float32" : "float32", Form::outer);
    plan_.packing = &packing_of(isa);
    // Or else they are decoded as they are packed.
    if (!one_in(4)) plan_.weights = weight_kernel(isa, weight);
    const int64_t columns = one_in(2) ? p_.n : 64;
    plan_.schedule = {true,    true, false, false,   false, 1,    p_.m,
                      columns, p_.k, p_.k,  columns, p_.m,  p_.m, threads()};
  }

  bool passes() {
    std::vector<float> a(p_.m * p_.k), c(p_.m * p_.n, NAN), expected(c);
    for (float& x : a) x = p_.reproducible ? normal() : between(-4, 4);
    values_.resize(p_.n * p_.k);
    const bool has_codes = weight_ <= Weight::e2m1;
    has_codes ? make_codes() : make_floats();

    Arguments arguments{bytes(a), stored_.data(), bytes(c), {}, {}};
    arguments.b_scales = bytes(scales_);
    multiply(plan_, arguments);

    p_.b = {{Type::float32}, 4, 4 * p_.k};
    multiply_by_reference(p_, {bytes(a), bytes(values_), bytes(expected), {}, {}});
    return std::equal(c.begin(), c.end(), expected.begin(),
                      [](float x, float y) { return x == y || (x != x && y != y); });
  }

 private:
  static char* bytes(std::vector<float>& floats) { return reinterpret_cast<char*>(floats.data()); }

  void make_floats() {
    const Type type = Type(int(Type::float16) + int(weight_) - int(Weight::float16));
    const int size = size_of(type);
    p_.b = {{type}, size, size * p_.k};
    stored_.resize(values_.size() * size);
    const double unit = one_in(4) ? 0x1p-15 : 1;  // Many are then subnormal in float16.
    for (size_t i = 0; i < values_.size(); ++i) {
      const auto put = [&](auto x) {
        store(&stored_[i * size], x), values_[i] = convert<float>(x);
      };
      const double x = normal() * unit;
      type == Type::float16    ? put(convert<Float16>(x))
      : type == Type::bfloat16 ? put(convert<BFloat16>(x))
                               : put(float(x));
    }
  }

  // 8-bit floats come from some three binades, so that their sums are exact. NaNs are rare.
  int draw_code(Format format, int least_size) {
    if (format != Format::e4m3 && format != Format::e5m2)
      return between(0, count_codes(format) - 1);
    if (one_in(20000)) return between(124, 127) * p_.reproducible;
    return 128 * one_in(2) + least_size + between(0, format == Format::e4m3 ? 23 : 11);
  }

  void make_codes() {
    const auto format = Format(weight_);
    const bool raw = (format == Format::e4m3 || format == Format::e5m2) && one_in(3);
    Coding coding{};
    coding.format = format;
    coding.block_lines = one_in(3) ? between(2, 20) : 1;
    coding.block_length = one_in(3) ? p_.k : between(1, 8) * (count_codes(format) == 16 ? 32 : 16);
    coding.has_zero_points = format <= Format::int4 && one_in(2);
    CodedMatrix b(coding, p_.n, p_.k);
    for (size_t i = 0; i < b.scales.size(); ++i) {
      const bool is_zero_point = coding.has_zero_points && i % 2;
      b.scales[i] = raw               ? 1
                    : is_zero_point   ? between(-8, 7)
                    : p_.reproducible ? normal()
                                      : one_of({0.5, 1.0, -2.0});
    }
    const int least_size = one_in(3) ? 0 : between(0, format == Format::e4m3 ? 103 : 112);
    for (int64_t j = 0; j < p_.n; ++j) {
      for (int64_t k = 0; k < p_.k; ++k) {
        b.put(j, k, draw_code(format, least_size));
        values_[j * p_.k + k] = b.value(j, k);
      }
    }
    p_.b = {{traits_of(format).byte}, 1, b.coding.line_stride};
    if (!raw) p_.b_coding = b.coding;
    stored_ = b.codes, scales_ = b.scales;
  }

  const Weight weight_;
  Plan plan_{};
  Problem& p_ = plan_.problem;
  std::vector<char> stored_;
  std::vector<float> scales_, values_;  // The values lie column by column.
};

}  // namespace

bool weights_pass(Isa isa, Weight weight, uint64_t seed) {
  return Maker(isa, weight, seed).passes();
}

}  // namespace tilewise::test
