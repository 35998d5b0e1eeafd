// Sums of an array whose axes are rows, groups, fold and columns, over the rows and the fold. Its
// elements are whole multiples of a unit, and the reference adds those up in 128 bits.
#include <algorithm>

#include "core/load.h"
#include "core/sizes.h"
#include "reduce/catalogue.h"
#include "test/checks.h"
#include "test/dice.h"

namespace tilewise::test {
namespace {

using reduce::Loop, reduce::Method, reduce::Place, reduce::Side, reduce::Term;
using Wide = unsigned __int128;  // It wraps.

constexpr int64_t kRecordBytes = 4096;  // More than any needs.

struct Operand {
  std::vector<char> memory;
  std::vector<Complex<Wide>> numbers;
  int64_t offset, stride;
};

class Maker : Dice {
 public:
  Maker(Method method, uint64_t seed) : Dice(seed) { plan_.method = method; }

  bool passes(Isa isa) {
    choose_types();
    choose_sizes();
    Operand x = make_operand(plan_.x);
    Operand y = plan_.term == Term::product ? make_operand(plan_.y) : (plan_.y = plan_.x, x);
    const int64_t outputs = groups_ * columns_, size = size_of(plan_.result);
    std::vector<char> result(outputs * size, 0x55), expected(result);
    for (int64_t output = 0; output < outputs; ++output) {
      put(&expected[output * size], add_up(x, y, output));
    }

    plan_.partial = one_in(5);
    std::vector<char> records(plan_.partial * outputs * kRecordBytes);
    tile(x.stride, y.stride, plan_.partial ? kRecordBytes : size);
    const reduce::Catalogue kernels = reduce::catalogue_of(isa);
    kernels.reduce(
        plan_,
        {&x.memory[x.offset], &y.memory[y.offset], plan_.partial ? records.data() : result.data()},
        threads());
    if (plan_.partial) {
      kernels.reduce(plan_to_finish(outputs), {records.data(), records.data(), result.data()}, 1);
    }
    return result == expected;
  }

 private:
  bool is(Method method) const { return plan_.method == method; }

  void choose_types() {
    const bool complex = !is(Method::integer) && one_in(4);
    const Type wide = complex ? Type::complex128 : Type::float64;
    const Type narrow = complex ? Type::complex64 : Type::float32;
    const auto draw = [&] {
      if (is(Method::integer)) return type_between(Type::boolean, Type::uint64);
      if (is(Method::scaled) || (is(Method::compensated) && !one_in(3))) return wide;
      return type_between(complex ? narrow : Type::float16, is(Method::plain) ? narrow : wide);
    };
    plan_.term = is(Method::scaled) ? Term::square : Term(between(0, 2));
    plan_.root = plan_.term == Term::square && !is(Method::integer) && one_in(2);
    plan_.parts = complex && plan_.term != Term::square ? 2 : 1;
    plan_.x.encoding = {draw(), one_in(10), complex && one_in(4)};
    plan_.y.encoding = {one_in(4) ? draw() : plan_.x.encoding.type, one_in(10)};
    const bool single = is(Method::plain) || (is(Method::exact) && one_in(2));
    plan_.result = is(Method::integer) ? type_between(Type::int8, Type::uint64)
                   : plan_.parts == 2  ? (single ? Type::complex64 : Type::complex128)
                                       : (single ? Type::float32 : Type::float64);
    // Only with their scaling do such squares fit a float64.
    if (is(Method::scaled) && plan_.root) unit_ = one_of({0x1p-600, 1.0, 0x1p600});
  }

  void choose_sizes() {
    const auto size = [&](int64_t most) {
      return one_in(3) ? 1 : between(1, one_in(2) ? 4 : most);
    };
    do {
      rows_ = size(40), groups_ = size(20), fold_ = size(300), columns_ = size(70);
    } while (rows_ * groups_ * fold_ * columns_ > 8000);
  }

  // Exact sums get terms of very different sizes, except with a root, which would round twice.
  template <class T>
  T draw(Wide& number) {
    if constexpr (std::is_same_v<T, Bool>) {
      number = one_in(2);
      return {uint8_t(number * between(1, 255))};
    } else if constexpr (std::is_integral_v<T>) {
      const T value = T(bits());
      return number = value, value;
    } else {
      const bool spread = is(Method::exact) && !plan_.root && !std::is_same_v<T, Float16>;
      const int64_t value = between(-100, 100) * (int64_t{1} << between(0, 45 * spread));
      return number = value, convert<T>(value * unit_);
    }
  }

  Operand make_operand(reduce::Input& input) {
    const Encoding& encoding = input.encoding;
    const int64_t count = rows_ * groups_ * fold_ * columns_, size = size_of(encoding.type);
    Operand x{{}, std::vector<Complex<Wide>>(count), one_in(10), one_in(6) ? 2 * size : size};
    x.memory.assign(x.offset + (count - 1) * x.stride + size, char(0xff));
    input.aligned = x.offset == 0;
    with_type(encoding.type, [&](auto tag) {
      using T = typename decltype(tag)::type;
      for (int64_t i = 0; i < count; ++i) {
        char* address = &x.memory[x.offset + i * x.stride];
        Complex<Wide>& number = x.numbers[i];
        if constexpr (is_complex<T>) {
          store(address, T{draw<decltype(T::re)>(number.re), draw<decltype(T::re)>(number.im)});
          if (encoding.conjugated) number.im = -number.im;
        } else {
          store(address, draw<T>(number.re));
        }
        store(address, load<T>(address, {encoding.type, encoding.swapped}));
      }
    });
    return x;
  }

  Complex<Wide> add_up(const Operand& x, const Operand& y, int64_t output) const {
    Complex<Wide> sum{};
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t i = 0; i < fold_; ++i) {
        const int64_t group = row * groups_ + output / columns_;
        const int64_t at = (group * fold_ + i) * columns_ + output % columns_;
        const Complex<Wide> a = x.numbers[at], b = y.numbers[at];
        sum.re += plan_.term == Term::value ? a.re : a.re * b.re + a.im * b.im;
        sum.im += plan_.term == Term::value ? a.im : a.re * b.im - a.im * b.re;
      }
    }
    return sum;
  }

  template <class Real>
  Real finish(Wide sum) const {
    return plan_.root ? Real(std::sqrt(double(sum)) * unit_) : Real(__int128(sum));
  }

  void put(char* address, Complex<Wide> sum) const {
    with_type(plan_.result, [&](auto tag) {
      using T = typename decltype(tag)::type;
      if constexpr (std::is_integral_v<T>) store(address, T(sum.re));
      if constexpr (std::is_floating_point_v<T>) store(address, finish<T>(sum.re));
      if constexpr (is_complex<T>) {
        store(address, T{finish<decltype(T::re)>(sum.re), finish<decltype(T::re)>(sum.im)});
      }
    });
  }

  static void add_loop(std::vector<Loop>& loops, const Side& side, int64_t Place::* index) {
    const auto [size, step] = side.axis;
    Loop loop{ceil_div(size, side.piece),
              {side.piece * step.x, side.piece * step.y, side.piece * step.result, 0, 0, 0}};
    loop.step.*index = side.piece;
    if (loop.size > 1) loops.push_back(loop);
  }

  // A tile's lanes must lie evenly, so only the outermost of its sides is ever cut.
  void tile(int64_t x, int64_t y, int64_t result) {
    const auto axis = [=](int64_t size, int64_t elements, int64_t results) {
      if (size == 1) return Loop{1, {}};
      return Loop{size, {elements * x, elements * y, results * result, 0, 0, 0}};
    };
    Side &groups = plan_.groups, &fold = plan_.fold, &columns = plan_.columns;
    groups = {axis(groups_, fold_ * columns_, columns_), 1};
    fold = {axis(fold_, columns_, 0), fold_}, columns = {axis(columns_, 1, 1), columns_};
    if (is(Method::exact)) {
      fold.piece = part_of(fold_), columns.piece = std::min<int64_t>(columns_, 16);
    } else if (one_in(2)) {
      groups.piece = part_of(groups_);
      plan_.by_group = columns_ == 1 && fold_ > 1 && plan_.parts == 1 && !one_in(4);
    } else if (one_in(2)) {
      fold.piece = between(1, fold_);
    } else {
      fold.piece = 1, columns.piece = part_of(columns_);
    }
    const int64_t lane_step = is(Method::exact) ? columns_ : 1;
    plan_.x.lane_stride = lane_step * x, plan_.y.lane_stride = lane_step * y;

    add_loop(plan_.tiles, groups, &Place::group), add_loop(plan_.tiles, columns, &Place::column);
    if (rows_ > 1) plan_.rows.push_back(axis(rows_, groups_ * fold_ * columns_, 0));
    add_loop(plan_.rows, fold, &Place::fold);
    plan_.tiles_per_task = between(1, 4);
    plan_.rows_per_slice = one_in(2) ? 1 << 20 : 8 * between(1, 8);
  }

  // From one record for each output.
  reduce::Plan plan_to_finish(int64_t outputs) const {
    reduce::Plan plan = plan_;
    plan.partial = plan.by_group = false, plan.merges = true;
    plan.groups = plan.fold = {{1, {}}, 1};
    plan.columns = {{outputs, {kRecordBytes, kRecordBytes, size_of(plan.result), 0, 0, 0}}, 16};
    plan.rows = plan.tiles = {};
    add_loop(plan.tiles, plan.columns, &Place::column);
    return plan;
  }

  reduce::Plan plan_{};
  int64_t rows_, groups_, fold_, columns_;
  double unit_ = 1;
};

}  // namespace

bool reduction_passes(Isa isa, Method method, uint64_t seed) {
  return Maker(method, seed).passes(isa);
}

}  // namespace tilewise::test
