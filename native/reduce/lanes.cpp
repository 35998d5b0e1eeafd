// The default reductions. One method serves every layout:
//
//   1. A row of a tile is `groups × fold × columns` elements that lie evenly in memory: the lanes.
//   2. Each lane adds up its elements of all the rows (rows.h), straight from the array if it can.
//   3. The `fold` lanes that belong to one output are added pairwise.
//
// So a long vector is one group with a wide fold, short rows are many groups with one row, and a
// sum over columns has a fold of one, or more if the columns are few. Short rows
// would spend their time in step 3, so they have a kernel for steps 2 and 3 in one (groups.h).
// The shortest sums of all skip the lanes (few.h), and so do lone products (lone.h).

#include "core/scratch.h"
#include "reduce/driver.h"
#include "reduce/few.h"
#include "reduce/groups.h"
#include "reduce/lone.h"
#include "reduce/lone_integers.h"
#include "reduce/rows.h"

namespace tilewise::reduce::TILEWISE_ISA {
namespace {

constexpr int64_t kRowsPerInterruptCheck = 4096;

template <class Lane>
struct Kernels {
  using RowKernel = void (*)(const Rows&, int64_t width, double scale, Lane*);
  RowKernel one_row, two_rows, full_pass;
  void (*by_group)(const Groups&, double scale, Lane*);
  int rows_per_pass;
};

template <class T, Term kTerm, class Lane>
constexpr Kernels<Lane> kernels_for() {
  Kernels<Lane> kernels = {add_rows<T, kTerm, 1, Lane>, add_rows<T, kTerm, 2, Lane>,
                           add_rows<T, kTerm, rows_per_pass(kTerm), Lane>, nullptr,
                           rows_per_pass(kTerm)};
  if constexpr (!is_complex<T> || kTerm != Term::value)
    kernels.by_group = add_groups<T, kTerm, Lane>;
  return kernels;
}

// Compensated sums of 16-bit floats are rare, and pass through a buffer.
template <class T, class Lane>
constexpr bool has_kernels =
    std::is_integral_v<Lane>       ? kind_of<T> <= Kind::integer
    : std::is_same_v<Lane, double> ? kind_of<T> >= Kind::real
                                   : kind_of<T> >= Kind::real && !is_half<T>;

template <class Lane>
Kernels<Lane> find_kernels(Type type, Term term) {
  return with_type(type, [&](auto tag) -> Kernels<Lane> {
    using T = typename decltype(tag)::type;
    if constexpr (std::is_same_v<T, int64_t>) {
      return find_kernels<Lane>(Type::uint64, term);  // The same bits, as both wrap.
    } else if constexpr (has_kernels<T, Lane>) {
      if (term == Term::value) return kernels_for<T, Term::value, Lane>();
      // An integer's square has no scale, so it can be its product with itself.
      constexpr Term kSquare = std::is_integral_v<Lane> ? Term::product : Term::square;
      if (term == Term::square) return kernels_for<T, kSquare, Lane>();
      return kernels_for<T, Term::product, Lane>();
    }
    return {};
  });
}

// The type that the kernels read. Operands that are not arrays of it pass through a buffer.
Type kernel_type(const Plan& plan) {
  const Type x = plan.x.encoding.type, y = plan.y.encoding.type;
  const bool in_place = is_array_of(x, plan.x) && is_array_of(x, plan.y);
  if (plan.method == Method::integer) return in_place ? x : Type::uint64;
  if (plan.method == Method::plain && in_place && kind(x) == Kind::real && !is_fp8(x)) return x;
  const auto fits_float32 = [](Type type) {
    return size_of(type) <= 2 || type == Type::float32 || type == Type::complex64;
  };
  const bool narrow = fits_float32(x) && fits_float32(y);
  if (std::max(kind(x), kind(y)) < Kind::complex) return narrow ? Type::float32 : Type::float64;
  return narrow ? Type::complex64 : Type::complex128;
}

// Leaves the sums over `fold` at the front, with `columns` for each group.
template <class Lane>
void fold_lanes(Lane* lanes, int64_t groups, int64_t fold, int64_t columns) {
  const int64_t pitch = fold * columns;
  for (; fold > 1; fold -= fold / 2) {
    const int64_t moved = fold / 2 * columns, kept = fold * columns - moved;
    if (moved < std::min<int64_t>(groups, 8)) {
      for (Lane* lane = lanes; lane < lanes + moved; ++lane) {
        for (int64_t at = 0; at < groups * pitch; at += pitch) merge(lane[at], lane[at + kept]);
      }
      continue;
    }
    for (Lane* group = lanes; group < lanes + groups * pitch; group += pitch) {
      TILEWISE_INDEPENDENT
      for (int64_t i = 0; i < moved; ++i) merge(group[i], group[kept + i]);
    }
  }
  if (pitch == columns) return;
  for (int64_t to = columns, from = pitch, column = 0; to < groups * columns; ++to) {
    lanes[to] = lanes[from + column];
    if (++column == columns) from += pitch, column = 0;
  }
}

template <class Partial>
class LaneAdder {
 public:
  using Sum = Partial;

  LaneAdder(const Plan& plan, const Arrays& arrays)
      : plan_(plan),
        records_(arrays.x),
        type_(kernel_type(plan)),
        kernels_(find_kernels<Lane>(type_, plan.term)),
        x_(unconjugated(plan), type_, arrays.x),
        y_(plan.y, type_, arrays.y),
        lane_bytes_(padded(most_sums(plan) * plan.fold.piece * sizeof(Lane))),
        sum_bytes_(padded(most_sums(plan) * sizeof(Sum))),
        row_bytes_(padded(most_sums(plan) / plan.parts * plan.fold.piece * size_of(type_))),
        scratch_(lane_bytes_ + sum_bytes_ + kMostRows * row_bytes_) {}

  Sum* add_up(const Tile& tile, int64_t first, int64_t last) {
    if (plan_.merges) {
      char* sums = std::is_same_v<Sum, Scaled> ? sum_area() : lane_area();
      return merge_records(plan_, records_, tile, first, last, reinterpret_cast<Sum*>(sums));
    }
    Lane* lanes = add_lanes(tile, first, last, conjugation_sign(plan_));
    if constexpr (std::is_same_v<Sum, Scaled>) {
      return rescale_where_needed(lanes, tile, first, last);
    } else {
      return lanes;
    }
  }

  const void* finish(const Sum* sums, int64_t count) {
    if (finished_type(plan_) == Type::uint64) return sums;
    if (std::is_same_v<Sum, double> && !plan_.root) return sums;
    double* values =
        reinterpret_cast<double*>(std::is_same_v<Sum, Scaled> ? lane_area() : sum_area());
    for (int64_t i = 0; i < count; ++i) values[i] = total(sums[i], plan_.root);
    return values;
  }

 private:
  using Lane = std::conditional_t<std::is_same_v<Sum, Scaled>, Compensated, Sum>;

  // The extra line keeps the buffers out of each other's sets in the cache.
  static int64_t padded(int64_t bytes) { return (ceil_div(bytes, 64) + 1) * 64; }

  char* lane_area() const { return scratch_.data(); }
  char* sum_area() const { return lane_area() + lane_bytes_; }
  char* row_buffer(int index) const { return sum_area() + sum_bytes_ + index * row_bytes_; }

  void set_row(Rows& rows, int slot, int64_t x, int64_t y, int64_t width) const {
    rows.x[slot] = rows.y[slot] = x_.row(x, width, row_buffer(slot));
    if (plan_.term == Term::product) {
      rows.y[slot] = y_.row(y, width, row_buffer(kMostRows / 2 + slot));
    }
  }

  Lane* add_by_group(const Tile& tile, int64_t first, int64_t last, double scale) {
    Lane* sums = reinterpret_cast<Lane*>(lane_area());
    std::fill_n(sums, tile.sums, Lane{});
    const Place& step = plan_.groups.axis.step;
    Walk walk(plan_.rows, tile.place, first);
    for (int64_t row = first; row < last; ++row, walk.advance()) {
      const int64_t length = plan_.fold.piece;
      const auto x = x_.groups(walk.place().x, step.x, tile.groups, length, row_buffer(0));
      const auto y = plan_.term != Term::product
                         ? x
                         : y_.groups(walk.place().y, step.y, tile.groups, length, row_buffer(1));
      kernels_.by_group({x.first, y.first, x.pitch, y.pitch, tile.groups, length}, scale, sums);
    }
    return sums;
  }

  Lane* add_lanes(const Tile& tile, int64_t first, int64_t last, double scale) {
    if (plan_.by_group) return add_by_group(tile, first, last, scale);
    const int64_t fold = plan_.fold.piece, width = tile.groups * fold * tile.columns;
    Lane* lanes = reinterpret_cast<Lane*>(lane_area());
    std::fill_n(lanes, width * plan_.parts, Lane{});

    Rows rows;
    int64_t x[kMostRows], y[kMostRows];
    const auto add = [&](auto kernel, int slot, int count, int64_t length) {
      for (int i = 0; i < count; ++i) set_row(rows, i, x[slot + i], y[slot + i], length);
      kernel(rows, length, scale, lanes);
    };
    const int pass = kernels_.rows_per_pass;
    int waiting = 0;
    Walk walk(plan_.rows, tile.place, first);
    for (int64_t row = first; row < last; ++row, walk.advance()) {
      if ((row + 1) % kRowsPerInterruptCheck == 0) check_interrupt();
      const Place& place = walk.place();
      x[waiting] = place.x, y[waiting] = place.y;
      if (const int64_t piece = piece_at(plan_.fold, place.fold); piece < fold) {
        add(kernels_.one_row, waiting, 1, piece * tile.columns);
      } else if (++waiting == pass) {
        add(kernels_.full_pass, 0, pass, width);
        waiting = 0;
      }
    }
    for (; waiting >= 2; waiting -= 2) add(kernels_.two_rows, waiting - 2, 2, width);
    if (waiting == 1) add(kernels_.one_row, 0, 1, width);

    fold_lanes(lanes, tile.groups, fold, tile.columns * plan_.parts);
    return lanes;
  }

  // Few sums of squares come near the ends of float64, so only those that did are added up again.
  Scaled* rescale_where_needed(const Lane* lanes, const Tile& tile, int64_t first, int64_t last) {
    Scaled* sums = reinterpret_cast<Scaled*>(sum_area());
    bool needed[3] = {};
    for (int64_t i = 0; i < tile.sums; ++i) {
      sums[i] = {lanes[i], range_for(lanes[i].high)};
      needed[sums[i].range] = true;
    }
    for (const int range : {Scaled::kTiny, Scaled::kHuge}) {
      if (!needed[range]) continue;
      lanes = add_lanes(tile, first, last, scale_of(range));
      for (int64_t i = 0; i < tile.sums; ++i) {
        if (sums[i].range == range) sums[i].sum = lanes[i];
      }
    }
    return sums;
  }

  const Plan& plan_;
  const char* records_;
  const Type type_;
  const Kernels<Lane> kernels_;
  const Source x_, y_;
  const int64_t lane_bytes_, sum_bytes_, row_bytes_;
  const Scratch scratch_;
};

}  // namespace

void reduce_in_lanes(const Plan& plan, const Arrays& arrays, int threads) {
  if (const AddFew kernel = find_few_terms_kernel(plan))
    return add_few_terms(kernel, plan, arrays, threads);
  if (has_lone_products(plan)) {
    if (const MultiplyIntegers kernel = find_lone_integers_kernel(plan))
      return multiply_lone(kernel, plan, arrays, threads);
    if (const MultiplyRuns kernel = find_lone_products_kernel(plan, kernel_type(plan)))
      return multiply_lone(kernel, plan, arrays, threads);
  }
  if (plan.method == Method::integer) return drive<LaneAdder<Integer>>(plan, arrays, threads);
  if (plan.method == Method::plain) return drive<LaneAdder<double>>(plan, arrays, threads);
  if (plan.method == Method::scaled) return drive<LaneAdder<Scaled>>(plan, arrays, threads);
  drive<LaneAdder<Compensated>>(plan, arrays, threads);
}

}  // namespace tilewise::reduce::TILEWISE_ISA
