// Arithmetic on integers, on floats and on pairs of floats. Approximations come out rounded.
#include <algorithm>
#include <cmath>

#include "ptx/instruction.h"

namespace sim {
namespace {

// Rounded to odd, so that one more rounding gives what rounding the exact sum would.
double sum_to_odd(double a, double b) {
  const double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
  if (error == 0 || !std::isfinite(sum)) return sum;
  return from_word<double>((to_word(sum) - ((error < 0) != (sum < 0))) | 1);
}

using OnFloats = double (*)(double, double, double);
using OnIntegers = Word (*)(long long, long long, long long);

Action float_arithmetic(Instruction& text, const Type& type, OnFloats compute) {
  text.ignore({"rn", "approx"});
  const double least = text.take("ftz") ? std::ldexp(1.0, type.least_exponent()) : 0;
  const auto flushed = [=](double x) { return std::abs(x) < least ? std::copysign(0.0, x) : x; };
  return [=, &type](Operands& x) {
    Word result = 0;
    for (int i = 0; i < type.count; ++i) {
      double in[3] = {};
      for (size_t j = 1; j < x.size(); ++j)
        in[j - 1] = flushed(decode(type, type.element(x[j], i)));
      result |= encode(type, flushed(compute(in[0], in[1], in[2]))) << i * type.bits;
    }
    x.set(0, result);
  };
}

Action arithmetic(Instruction& text, OnFloats on_floats, OnIntegers on_integers = nullptr) {
  const Type& type = text.take_type();
  text.check(
      text.operands.size() <= 4 && (type.is_float() ? on_floats && type.bits < 64 : !!on_integers),
      "this form is not simulated");
  if (type.is_float()) return float_arithmetic(text, type, on_floats);
  text.take("lo");
  return [=, &type](Operands& x) {
    long long in[3] = {};
    for (size_t j = 1; j < x.size(); ++j) in[j - 1] = type.integer(x[j]);
    x.set(0, on_integers(in[0], in[1], in[2]) & ones(type.bits));
  };
}

#define SIM_OF(result)                                                              \
  [](auto a, auto b,                                                                \
     auto c) -> std::conditional_t<std::is_integral_v<decltype(a)>, Word, double> { \
    return result;                                                                  \
  }
#define SIM_ARITHMETIC(name, ...)     \
  const Handler name##_handler(#name, \
                               [](Instruction& text) { return arithmetic(text, __VA_ARGS__); })

SIM_ARITHMETIC(add, SIM_OF(sum_to_odd(a, b)), SIM_OF(Word(a) + b));
SIM_ARITHMETIC(sub, SIM_OF(sum_to_odd(a, -b)), SIM_OF(Word(a) - b));
SIM_ARITHMETIC(mul, SIM_OF(a* b), SIM_OF(Word(a) * b));
SIM_ARITHMETIC(mad, nullptr, SIM_OF(Word(a) * b + c));
SIM_ARITHMETIC(fma, SIM_OF(sum_to_odd(a* b, c)));
SIM_ARITHMETIC(neg, SIM_OF(-a), SIM_OF(-Word(a)));
SIM_ARITHMETIC(abs, SIM_OF(std::abs(a)), SIM_OF(std::abs(a)));
SIM_ARITHMETIC(ex2, SIM_OF(std::exp2(a)));
SIM_ARITHMETIC(rcp, SIM_OF(1 / a));
SIM_ARITHMETIC(tanh, SIM_OF(std::tanh(a)));

// Of two zeros, the negative one is the smaller.
double larger_float(double a, double b) {
  return a == b ? (std::signbit(a) ? b : a) : std::fmax(a, b);
}

const Handler max_handler("max", [](Instruction& text) {
  if (text.take("NaN"))
    return arithmetic(text, SIM_OF(a != a || b != b ? NAN : larger_float(a, b)));
  return arithmetic(text, SIM_OF(larger_float(a, b)), SIM_OF(std::max(a, b)));
});

const Handler min_handler("min", [](Instruction& text) {
  if (text.take("NaN"))
    return arithmetic(text, SIM_OF(a != a || b != b ? NAN : -larger_float(-a, -b)));
  return arithmetic(text, SIM_OF(-larger_float(-a, -b)), SIM_OF(std::min(a, b)));
});

const Handler dp4a("dp4a", [](Instruction& text) -> Action {
  const Type a{"", text.take_type().kind, 8}, b{"", text.take_type().kind, 8};
  return [=](Operands& x) {
    u32 sum = x[3];
    for (int i = 0; i < 32; i += 8) sum += a.integer(x[1] >> i) * b.integer(x[2] >> i);
    x.set(0, sum);
  };
});

const Handler dp2a("dp2a", [](Instruction& text) -> Action {
  const int first = 16 * text.take_one_of({"lo", "hi"});
  text.check(first >= 0, "it needs lo or hi");
  const Type a{"", text.take_type().kind, 16}, b{"", text.take_type().kind, 8};
  return [=](Operands& x) {
    u32 sum = x[3];
    for (int i = 0; i < 2; ++i)
      sum += a.integer(x[1] >> 16 * i) * b.integer(x[2] >> (first + 8 * i));
    x.set(0, sum);
  };
});

const Handler setp("setp", [](Instruction& text) -> Action {
  const int test = text.take_one_of({"eq", "ne", "lt", "le", "gt", "ge"});
  const Type& type = text.take_type();
  text.check(test >= 0 && type.count == 1 && text.count(0) == 1, "this form is not simulated");
  return [=, &type](Operands& x) {
    const auto holds = [&](auto a, auto b) {
      const bool outcomes[] = {a == b, a < b || b < a, a < b, a <= b, b < a, b <= a};
      return outcomes[test];
    };
    x.set(0, type.is_float()    ? holds(decode(type, x[1]), decode(type, x[2]))
             : type.kind == 's' ? holds(type.integer(x[1]), type.integer(x[2]))
                                : holds(type.element(x[1], 0), type.element(x[2], 0)));
  };
});

}  // namespace
}  // namespace sim
