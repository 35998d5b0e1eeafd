// cvt, between any two types.
#include <algorithm>
#include <cmath>

#include "ptx/instruction.h"

namespace sim {
namespace {

struct Conversion {
  const Type &to, &from;
  Rounding rounding;
  bool to_whole, saturates, keeps_finite, is_relu;

  Word clamped(long double x) const {
    const long double most = ones(to.bits - (to.kind == 's'));
    x = std::clamp(x, to.kind == 's' ? -most - 1 : 0, most);
    return x < 0 ? Word((long long)x) : Word(x);
  }

  Word operator()(Word bits) const {
    const long long integer = from.integer(bits);
    if (!from.is_float() && !to.is_float())
      return saturates ? clamped(integer) : to.integer(integer);
    double x = from.is_float() ? decode(from, bits) : integer;
    if (to_whole) x = round_to_whole(x, rounding);
    if (!to.is_float()) return x != x ? 0 : clamped(x);
    if (saturates) x = x > 0 ? std::min(x, 1.0) : 0;
    return encode(to, is_relu && x <= 0 ? 0 : x, rounding, keeps_finite);
  }
};

const Handler cvt("cvt", [](Instruction& text) -> Action {
  const int to_float = text.take_one_of({"rn", "rz", "rm", "rp", "rna"});
  const int to_whole = text.take_one_of({"rni", "rzi", "rmi", "rpi"});
  const Conversion convert{
      text.take_type(), text.take_type(), Rounding(std::max({to_float, to_whole, 0})),
      to_whole >= 0,    text.take("sat"), text.take("satfinite"),
      text.take("relu")};
  text.check(convert.from.is_float() || convert.from.bits < 64 ||
                 !(convert.to.is_float() || convert.saturates),
             "this conversion of 64-bit integers is not simulated");
  if (convert.to.count == 1) return [=](Operands& x) { x.set(0, convert(x[1])); };
  return [=](Operands& x) {
    const Type& from = convert.from;
    const Word high = from.count == 2 ? from.element(x[1], 1) : x[1];
    const Word low = from.count == 2 ? from.element(x[1], 0) : x[2];
    x.set(0, convert(high) << convert.to.bits | convert(low));
  };
});

}  // namespace
}  // namespace sim
