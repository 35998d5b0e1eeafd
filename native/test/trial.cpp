#include "test/trial.h"

#include <algorithm>
#include <utility>

#include "core/load.h"
#include "test/dice.h"

namespace tilewise::test {
namespace {

using namespace gemm;

// The integers from `least` to `greatest` times `unit`; or with no unit, floats that fill their
// bits.
struct Values {
  int64_t least, greatest;
  double unit = 1;
};

class Maker : Dice {
 public:
  Maker(Isa isa, const Kernel& kernel, uint64_t seed, Shape shape)
      : Dice(seed), kernel_(kernel), name_(kernel.name), one_row_(shape == Shape::vector) {
    trial_.plan.kernel = kernel;
    trial_.plan.packing = &packing_of(isa);
  }

  Trial make() {
    choose_types();
    choose_sizes();
    trial_.a = lay_out(p_.a, p_.m, p_.k, &BatchAxis::a_stride, a_values_);
    if (s_.symmetric) {
      p_.b = {p_.a.encoding, p_.a.column_stride, p_.a.row_stride};
      for (BatchAxis& axis : p_.batch) axis.b_stride = axis.a_stride;
    } else {
      trial_.b = lay_out(p_.b, p_.k, p_.n, &BatchAxis::b_stride, b_values_);
    }
    trial_.c = lay_out(p_.c, p_.m, p_.n, &BatchAxis::c_stride, {0, 1});
    if (p_.bias) trial_.bias = lay_out(*p_.bias, p_.m, p_.n, &BatchAxis::bias_stride, {0, 8});
    choose_schedule();
    return trial_;
  }

 private:
  bool is_complex() const { return kind(p_.accumulator) == Kind::complex; }
  bool expands() const { return p_.accumulator != kernel_.lane && is_complex(); }
  Type element() const { return is_complex() ? p_.accumulator : kernel_.element; }

  void choose_float_types() {
    p_.accumulator = kernel_.lane;
    if (!is_complex() && kernel_.group == 1 && one_in(3))
      p_.accumulator = kernel_.lane == Type::float64 ? Type::complex128 : Type::complex64;
    for (Matrix* operand : {&p_.a, &p_.b}) {
      const bool converted = kernel_.group == 1 && one_in(3);
      operand->encoding = {converted ? type_between(Type::boolean, p_.accumulator) : element()};
      operand->encoding.negated = kind(operand->encoding.type) >= Kind::real && one_in(8);
      operand->encoding.conjugated = kind(operand->encoding.type) == Kind::complex && one_in(4);
    }
    if (one_row_ && p_.accumulator == Type::float32 && one_in(4)) p_.b.encoding = {Type::int8};
    p_.c.encoding = {
        one_in(3) ? type_between(is_complex() ? Type::complex64 : Type::float16, p_.accumulator)
                  : p_.accumulator};
    p_.reproducible = kernel_.form == Form::outer && name_.rfind("float", 0) == 0 && one_in(2);
    a_values_ = b_values_ = {-8, 8, p_.reproducible ? 0.0 : 1.0};
    if (kernel_.element == Type::bfloat16 && one_in(3))
      (one_in(2) ? a_values_ : b_values_).unit = 0x1p-130;
  }

  void choose_integer_types() {
    const Values bits{0, 1}, int8{-128, 127}, uint8{0, 255}, any{INT64_MIN, INT64_MAX};
    const bool wide = kernel_.lane == Type::int64 || one_in(2);
    p_.accumulator = wide ? Type::uint64 : Type::uint32;
    p_.c.encoding = {wide ? Type::int64 : type_between(Type::int8, Type::int32)};
    Type narrowest = Type::int16;
    if (kernel_.group == 32) {
      a_values_ = b_values_ = bits, narrowest = Type::boolean;
    } else if (kernel_.group == 4) {
      a_values_ = name_[0] == 'u' ? uint8 : int8;
      b_values_ = name_.find("by uint8") != name_.npos ? uint8 : int8;
    } else if (kind(kernel_.lane) == Kind::real || (wide && kernel_.lane == Type::int32)) {
      a_values_ = b_values_ = int8, narrowest = Type::int8;
    } else {
      a_values_ = b_values_ = kernel_.group == 2 ? Values{-32768, 32767} : any;
    }
    for (Matrix* operand : {&p_.a, &p_.b})
      operand->encoding = {type_between(narrowest, Type::int64)};
    if (name_ == "any bit") p_.accumulator = p_.c.encoding.type = Type::boolean;
  }

  void choose_types() {
    const bool floats =
        kind(kernel_.lane) == Kind::complex ||
        (kind(kernel_.lane) == Kind::real && (kernel_.group > 1 || one_row_ || !one_in(5)));
    floats ? choose_float_types() : choose_integer_types();
    p_.a.encoding.swapped = one_in(10), p_.b.encoding.swapped = one_in(10);
    Epilogue& epilogue = p_.epilogue;
    epilogue.scaled = one_in(3);
    epilogue.reads_c = epilogue.scaled && one_in(2);
    if (!epilogue.reads_c && one_in(3)) {
      p_.bias.emplace().encoding = {one_in(2) ? p_.c.encoding.type : Type::boolean, one_in(10)};
    }
    if (kind(p_.accumulator) == Kind::real && one_in(4))
      epilogue.activation.kind = ActivationKind::relu;
    const bool bools = p_.accumulator == Type::boolean;
    trial_.alpha = {bools ? 1 : bits(), {1.5, -0.25}};
    trial_.beta = {bools ? 1 : bits(), {-0.5, 2}};
  }

  void choose_sizes() {
    if (one_row_) {
      p_.m = 1, p_.n = between(1, one_in(3) ? 4 : 100), p_.k = between(5, one_in(3) ? 20 : 400);
      if (one_in(3)) p_.batch.push_back({between(1, 5), 0, 0, 0});
      return;
    }
    s_.stacked = kernel_.form == Form::outer && kernel_.group == 1 && one_in(5);
    s_.symmetric = !s_.stacked && !p_.epilogue.reads_c && !p_.bias &&
                   !(p_.reproducible && is_complex()) && a_values_.least == b_values_.least &&
                   a_values_.unit == b_values_.unit && one_in(5);
    const auto size = [&](int64_t most) {
      return between(1, one_in(4) ? 3 : s_.stacked ? 12 : most);
    };
    p_.m = size(3 * kernel_.rows + 10);
    p_.n = s_.symmetric ? p_.m : size(2 * kernel_.columns + 20);
    p_.k = !s_.stacked && one_in(30) ? 0 : size(kernel_.group == 1 ? 70 : 40 * kernel_.group);
    if (s_.stacked || one_in(4)) p_.batch.push_back({between(1, 3), 0, 0, 0});
    if (s_.stacked && one_in(2)) p_.batch.push_back({between(1, 40), 0, 0, 0});
  }

  template <class T>
  T draw(const Values& values) {
    if constexpr (tilewise::is_complex<T>) {
      return {draw<decltype(T::re)>(values), draw<decltype(T::re)>(values)};
    } else if constexpr (std::is_same_v<T, Bool>) {
      return {uint8_t(one_in(8) ? between(1, 255) : 0)};
    } else if constexpr (std::is_integral_v<T>) {
      if (values.greatest == 1) return one_in(8);
      const bool floats = kind(p_.accumulator) >= Kind::real;
      const int64_t least = floats && std::is_unsigned_v<T> ? 0 : values.least;
      return T(one_in(8) ? (one_in(2) ? least : values.greatest) : between(least, values.greatest));
    } else if (values.unit == 0) {
      return convert<T>(normal());
    } else {
      return convert<T>(between(values.least, values.greatest) * values.unit);
    }
  }

  Array lay_out(Matrix& matrix, int64_t rows, int64_t columns, int64_t BatchAxis::* stride,
                const Values& values) {
    const int64_t size = size_of(matrix.encoding.type);
    std::vector<std::pair<int64_t, int64_t*>> axes = {{columns, &matrix.column_stride},
                                                      {rows, &matrix.row_stride}};
    if (one_in(3)) std::swap(axes[0], axes[1]);
    for (auto axis = p_.batch.rbegin(); axis != p_.batch.rend(); ++axis) {
      axes.emplace_back(axis->size, &(*axis.*stride));
    }
    Array array;
    array.origin = &matrix != &p_.c && one_in(8);
    std::vector<int64_t> offsets = {0};
    int64_t step = size, end = array.origin + size;
    for (const auto& [length, target] : axes) {
      step += one_in(6) * size;
      *target = length <= 1 ? 0 : one_in(10) ? -step : step;
      if (*target < 0) array.origin += (length - 1) * step;
      end += std::max<int64_t>(length - 1, 0) * step;
      step *= std::max<int64_t>(length, 1);
      const std::vector<int64_t> inner = std::exchange(offsets, {});
      for (int64_t index = 0; index < length; ++index) {
        for (int64_t offset : inner) offsets.push_back(offset + index * *target);
      }
    }
    array.memory.assign(end, char(0xff));
    with_type(matrix.encoding.type, [&](auto tag) {
      using T = typename decltype(tag)::type;
      for (int64_t offset : offsets) {
        char* address = array.data() + offset;
        store(address, draw<T>(values));
        store(address, load<T>(address, {matrix.encoding.type, matrix.encoding.swapped}));
      }
    });
    return array;
  }

  void choose_schedule() {
    const bool dot = kernel_.form == Form::dot;
    const auto in_place = [&](const Matrix& x, Type type, int64_t stride, bool any_stride) {
      return x.encoding.type == type && is_plain(x.encoding) &&
             (any_stride || stride == size_of(type)) && !one_in(4);
    };
    const bool words = kernel_.group == 1;
    s_.packs_a = !words || !in_place(p_.a, element(), p_.a.column_stride, !dot && !expands());
    s_.packs_b = !words || expands() ||
                 !in_place(p_.b, element(), dot ? p_.b.row_stride : p_.b.column_stride, false);
    const bool fused = p_.bias || p_.epilogue.activation.kind != ActivationKind::none;
    const bool needs_buffer =
        p_.epilogue.scaled || (fused && (s_.stacked || kind(p_.accumulator) < Kind::real));
    s_.direct = !needs_buffer && in_place(p_.c, is_complex() ? p_.accumulator : kernel_.lane,
                                          p_.c.column_stride, dot && !is_complex() && !fused);

    const int64_t depth = std::max<int64_t>(p_.k, 1);
    s_.task_items = between(1, 50);
    s_.task_rows = part_of(p_.m);
    s_.task_columns = s_.symmetric ? s_.task_rows : part_of(p_.n);
    s_.task_depth = p_.reproducible ? depth : part_of(depth);
    s_.block_depth = round_up(part_of(s_.task_depth), kernel_.group);
    s_.block_columns = part_of(s_.task_columns);
    s_.strip_rows = part_of(s_.task_rows);
    s_.pack_rows = s_.strip_rows * between(1, 2);
    s_.threads = threads();
  }

  const Kernel& kernel_;
  const std::string name_;
  const bool one_row_;
  Trial trial_{};
  Problem& p_ = trial_.plan.problem;
  Schedule& s_ = trial_.plan.schedule;
  Values a_values_{}, b_values_{};
};

}  // namespace

Trial make_trial(Isa isa, const Kernel& kernel, uint64_t seed, Shape shape) {
  return Maker(isa, kernel, seed, shape).make();
}

}  // namespace tilewise::test
