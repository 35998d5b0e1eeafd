// The default reductions. One method serves every layout:
//
//   1. A row of a tile is `groups × fold × columns` elements that lie evenly in memory: the lanes.
//   2. Each lane adds up its elements of all the rows (rows.h), straight from the array if it can.
//   3. The `fold` lanes that belong to one output are added pairwise.
//
// So a long vector is one group with a wide fold, short rows are many groups with one row, and a
// sum over columns has a fold of one, or more if the columns are few.

#include "core/scratch.h"
#include "reduce/driver.h"
#include "reduce/rows.h"

namespace tilewise::reduce::TILEWISE_ISA {
namespace {

constexpr int64_t kRowsPerInterruptCheck = 4096;

// The type that the row kernel reads. Operands that are not arrays of it pass through a buffer.
Type kernel_type(const Plan& plan) {
  const Type x = plan.x.encoding.type, y = plan.y.encoding.type;
  if (plan.method == Method::integer) {
    return is_array_of(x, plan.x) && is_array_of(x, plan.y) ? x : Type::uint64;
  }
  const auto fits_float32 = [](Type type) {
    return size_of(type) <= 2 || type == Type::float32 || type == Type::complex64;
  };
  const bool narrow = fits_float32(x) && fits_float32(y);
  if (std::max(kind(x), kind(y)) < Kind::complex) return narrow ? Type::float32 : Type::float64;
  return narrow ? Type::complex64 : Type::complex128;
}

// Hands out an operand's rows as arrays of the kernel's type.
class Source {
 public:
  Source(const Operand& operand, Type type, const char* array)
      : operand_(operand),
        array_(array),
        read_(is_array_of(type, operand) ? nullptr : find_reader(operand.encoding.type, type)) {}

  const void* row(int64_t offset, int64_t width, char* buffer) const {
    if (!read_) return array_ + offset;
    read_(array_ + offset, operand_.lane_stride, width, operand_.encoding, buffer);
    return buffer;
  }

 private:
  const Operand& operand_;
  const char* array_;
  Reader read_;
};

// Leaves the sums over `fold` at the front, with `columns` for each group.
template <class Lane>
void fold_lanes(Lane* lanes, int64_t groups, int64_t fold, int64_t columns) {
  // Neighbours pair up in one long loop, where a loop for each group would be a short one.
  for (; groups > 1 && columns == 1 && fold % 2 == 0; fold /= 2) {
#pragma GCC ivdep
    for (int64_t i = 0; i < groups * fold / 2; ++i) {
      Lane pair = lanes[2 * i];
      merge(pair, lanes[2 * i + 1]);
      lanes[i] = pair;
    }
  }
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
#pragma GCC ivdep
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
        type_(kernel_type(plan)),
        kernels_(find_row_kernels<Lane>(type_, plan.term)),
        x_(plan.x, type_, arrays.x),
        y_(plan.y, type_, arrays.y),
        lane_bytes_(padded(most_sums(plan) * plan.fold.piece * sizeof(Lane))),
        sum_bytes_(padded(most_sums(plan) * sizeof(Sum))),
        row_bytes_(padded(most_sums(plan) / plan.parts * plan.fold.piece * size_of(type_))),
        scratch_(lane_bytes_ + sum_bytes_ + kMostRows * row_bytes_) {}

  Sum* add_up(const Tile& tile, int64_t first, int64_t last) {
    Lane* lanes = add_lanes(tile, first, last, 1.0);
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
    rows.x[slot] = x_.row(x, width, row_buffer(slot));
    if (plan_.term == Term::product) {
      rows.y[slot] = y_.row(y, width, row_buffer(kMostRows / 2 + slot));
    }
  }

  Lane* add_lanes(const Tile& tile, int64_t first, int64_t last, double scale) {
    const int64_t fold = plan_.fold.piece, width = tile.groups * fold * tile.columns;
    Lane* lanes = reinterpret_cast<Lane*>(lane_area());
    std::fill_n(lanes, width * plan_.parts, Lane{});

    Rows rows;
    const auto add_one = [&](int64_t x, int64_t y, int64_t length) {
      set_row(rows, 0, x, y, length);
      kernels_.one_row(rows, length, scale, lanes);
    };
    const int pass = rows_per_pass(plan_.term);
    int64_t x[kMostRows], y[kMostRows];
    int waiting = 0;
    Walk walk(plan_.rows, tile.place, first);
    for (int64_t row = first; row < last; ++row, walk.advance()) {
      if ((row + 1) % kRowsPerInterruptCheck == 0) check_interrupt();
      const Place& place = walk.place();
      if (const int64_t piece = piece_at(plan_.fold, place.fold); piece < fold) {
        add_one(place.x, place.y, piece * tile.columns);
        continue;
      }
      x[waiting] = place.x, y[waiting] = place.y;
      if (++waiting < pass) continue;
      for (int slot = 0; slot < pass; ++slot) set_row(rows, slot, x[slot], y[slot], width);
      kernels_.full_pass(rows, width, scale, lanes);
      waiting = 0;
    }
    for (int slot = 0; slot < waiting; ++slot) add_one(x[slot], y[slot], width);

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
  const Type type_;
  const RowKernels<Lane> kernels_;
  const Source x_, y_;
  const int64_t lane_bytes_, sum_bytes_, row_bytes_;
  const Scratch scratch_;
};

}  // namespace

void reduce_in_lanes(const Plan& plan, const Arrays& arrays, int threads) {
  if (plan.method == Method::integer) return drive<LaneAdder<Integer>>(plan, arrays, threads);
  if (plan.method == Method::plain) return drive<LaneAdder<double>>(plan, arrays, threads);
  if (plan.method == Method::scaled) return drive<LaneAdder<Scaled>>(plan, arrays, threads);
  drive<LaneAdder<Compensated>>(plan, arrays, threads);
}

}  // namespace tilewise::reduce::TILEWISE_ISA
