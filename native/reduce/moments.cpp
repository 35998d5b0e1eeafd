// Means and variances, into the sums of moments.cuh.
//
// Each lane of a vector has a sum of its own, and takes eight samples in a pass. Where a tile has
// columns, those are its lanes, times the fold, and a pass reads eight rows. Otherwise each run is
// dealt out to eight lanes. Either way the lanes then merge into their outputs in order, so every
// instruction set gives the same bits. Samples past the end are read from a copy that has NaNs.

#include "core/scratch.h"
#include "reduce/driver.h"
#include "reduce/samples.h"

namespace tilewise::reduce::TILEWISE_ISA {
namespace {

constexpr int kRunLanes = 8, kRunPass = kRunLanes * kPass;
constexpr int kPageBytes = 4096;
// A pivot that is an outlier costs accuracy as the square of the samples that it serves.
constexpr int64_t kRowsPerPivot = 2048;

template <class T>
void pad(T* copy, int64_t size, const T* samples, int64_t count) {
  std::memset(static_cast<void*>(copy), 0xff, size * sizeof(T));
  std::copy_n(samples, count, copy);
}

template <class T, Term kTerm, class Lanes>
[[gnu::flatten]] void add_rows(const char* const* given, int64_t width, Lanes* __restrict lanes) {
  const T* rows[kPass];
  for (int row = 0; row < kPass; ++row) rows[row] = reinterpret_cast<const T*>(given[row]);
  // A short row soon ends, so look to the next pass, whose rows most likely lie as these do.
  const uintptr_t pitch = uintptr_t(given[1]) - uintptr_t(given[0]);
  const uintptr_t ahead = width * sizeof(T) <= kPageBytes ? kPass * pitch : 8 * kLineBytes;
  int64_t at = 0;
  for (; at + kWidth <= width; at += kWidth) {
    if (at % (kLineBytes / sizeof(T)) == 0) {
      for (const T* row : rows) prefetch(row + at, ahead);
    }
    add_pass<kTerm>(*lanes++, [&](int row) { return load_samples(rows[row] + at); });
  }
  if (at == width) return;
  T last[kPass][kWidth];
  for (int row = 0; row < kPass; ++row) pad(last[row], kWidth, rows[row] + at, width - at);
  add_pass<kTerm>(*lanes, [&](int row) { return load_samples(last[row]); });
}

// A complex run has its parts in turn, and so have the lanes.
template <class T, Term kTerm, class Lanes, class Sum>
[[gnu::flatten]] void add_run(const char* given, int64_t length, Sum* sums, int parts) {
  const T *run = reinterpret_cast<const T*>(given), *end = run + length;
  Lanes lanes[kRunLanes / kWidth] = {};
  if constexpr (kTerm == Term::variance && std::is_same_v<Sum, Moments>) {
    // With one pivot for all the lanes, they merge by adding.
    while (run < end && std::isnan(convert<float>(*run))) ++run;
    if (run == end) return;
    for (Lanes& each : lanes) each.pivot += convert<double>(*run);
  }
  T last[kRunPass];
  for (int64_t left = end - run; left > 0; left -= kRunPass, run += kRunPass) {
    if (left < kRunPass) pad(last, kRunPass, run, left), run = last;
    for (size_t line = 0; line < sizeof last; line += kLineBytes) {
      prefetch(run, kPageBytes + line);
    }
    for (int at = 0; at < kRunLanes; at += kWidth) {
      const auto x = [&](int i) { return load_samples(run + i * kRunLanes + at); };
      add_pass<kTerm, /* kHasPivot */ true>(lanes[at / kWidth], x);
    }
  }
  merge_lanes(sums, parts, lanes);
}

template <class Partial, class Lanes>
class MomentAdder {
 public:
  using Sum = Partial;

  MomentAdder(const Plan& plan, const Arrays& arrays)
      : plan_(plan),
        records_(arrays.x),
        type_(kernel_type(plan)),
        x_(plan.x, type_, arrays.x),
        width_(plan.columns.piece * plan.fold.piece),
        row_bytes_(padded(width_ * size_of(type_))),
        lane_bytes_(plan.by_group ? 0 : padded(vectors(width_) * sizeof(Lanes))),
        sum_bytes_(padded(most_sums(plan) * sizeof(Sum))),
        scratch_(lane_bytes_ + 2 * sum_bytes_ + (kPass + 1) * row_bytes_) {
    if constexpr (std::is_same_v<Sum, Moments>) {
      if (type_ == Type::float16) choose_kernels<Float16>();
      if (type_ == Type::bfloat16) choose_kernels<BFloat16>();
      if (type_ == Type::float32) choose_kernels<float>();
    } else {
      choose_kernels<double>();
    }
  }

  Sum* add_up(const Tile& tile, int64_t first, int64_t last) {
    if (plan_.merges) return merge_records(plan_, records_, tile, first, last, sums());
    std::fill_n(sums(), tile.sums, Sum{});
    const int64_t step = plan_.by_group ? kRowsPerPivot / kPass : kRowsPerPivot;
    for (int64_t row = first; row < last; row += step) {
      if (row > first) check_interrupt();
      const int64_t end = std::min(row + step, last);
      plan_.by_group ? add_groups(tile, row, end) : add_columns(tile, row, end);
    }
    return sums();
  }

  const void* finish(const Sum* sums, int64_t count) {
    double* values = reinterpret_cast<double*>(scratch_.data() + lane_bytes_ + sum_bytes_);
    for (int64_t i = 0; i < count; ++i) values[i] = total(sums[i], plan_.term, plan_.statistic);
    if (plan_.parts == 2 && plan_.term == Term::variance) {
      for (int64_t i = 0; i < count / 2; ++i) values[i] = values[2 * i] + values[2 * i + 1];
    }
    return values;
  }

 private:
  // Operands that are not arrays of it pass through a buffer, and so do all complex ones.
  static Type kernel_type(const Plan& plan) {
    if (plan.method == Method::wide_moments)
      return plan.parts == 2 ? Type::complex128 : Type::float64;
    const Type x = plan.x.encoding.type;
    return (x == Type::float16 || x == Type::bfloat16) && is_array_of(x, plan.x) ? x
                                                                                 : Type::float32;
  }

  template <class T>
  void choose_kernels() {
    const bool is_mean = plan_.term == Term::mean;
    add_rows_ = is_mean ? add_rows<T, Term::mean, Lanes> : add_rows<T, Term::variance, Lanes>;
    add_run_ =
        is_mean ? add_run<T, Term::mean, Lanes, Sum> : add_run<T, Term::variance, Lanes, Sum>;
  }

  static int64_t padded(int64_t bytes) { return (ceil_div(bytes, kLineBytes) + 1) * kLineBytes; }
  int64_t vectors(int64_t width) const { return ceil_div(width * plan_.parts, kWidth); }
  Sum* sums() const { return reinterpret_cast<Sum*>(scratch_.data() + lane_bytes_); }

  char* buffer(int slot) const {
    return scratch_.data() + lane_bytes_ + 2 * sum_bytes_ + slot * row_bytes_;
  }

  const char* read(int64_t offset, int64_t width, int slot) const {
    const char* row = x_.row(offset, width, buffer(slot));
    if (plan_.parts == 1) return row;
    if (row != buffer(slot)) std::memcpy(buffer(slot), row, width * size_of(type_));
    share_nans(reinterpret_cast<double*>(buffer(slot)), width);
    return buffer(slot);
  }

  void add_groups(const Tile& tile, int64_t first, int64_t last) {
    Walk walk(plan_.rows, tile.place, first);
    for (int64_t row = first; row < last; ++row, walk.advance()) {
      const int64_t length = piece_at(plan_.fold, walk.place().fold);
      for (int64_t group = 0; group < tile.groups; ++group) {
        const char* run = read(walk.place().x + group * plan_.groups.axis.step.x, length, 0);
        add_run_(run, length * plan_.parts, sums() + group * plan_.parts, plan_.parts);
      }
    }
  }

  void add_columns(const Tile& tile, int64_t first, int64_t last) {
    const int64_t width = tile.columns * plan_.fold.piece;
    Lanes* lanes = reinterpret_cast<Lanes*>(scratch_.data());
    std::fill_n(lanes, vectors(width), Lanes{});
    std::memset(buffer(kPass), 0xff, width * size_of(type_));

    // The rows of a pass have one length. The last piece of a fold may be shorter.
    const char* rows[kPass];
    int waiting = 0;
    int64_t length = width;
    const auto add_waiting = [&] {
      std::fill(rows + waiting, rows + kPass, buffer(kPass));
      if (waiting > 0) add_rows_(rows, length * plan_.parts, lanes);
      waiting = 0;
    };
    Walk walk(plan_.rows, tile.place, first);
    for (int64_t row = first; row < last; ++row, walk.advance()) {
      const int64_t own = piece_at(plan_.fold, walk.place().fold) * tile.columns;
      if (waiting == kPass || own != length) add_waiting(), length = own;
      rows[waiting] = read(walk.place().x, length, waiting);
      ++waiting;
    }
    add_waiting();
    for (int64_t lane = 0; lane < width * plan_.parts;) {
      for (Sum* sum = sums(); sum < sums() + tile.sums; ++sum, ++lane) {
        merge(*sum, lane_of(lanes[lane / kWidth], lane % kWidth));
      }
    }
  }

  const Plan& plan_;
  const char* records_;
  const Type type_;
  const Source x_;
  const int64_t width_, row_bytes_, lane_bytes_, sum_bytes_;
  const Scratch scratch_;
  void (*add_rows_)(const char* const*, int64_t, Lanes*) = nullptr;
  void (*add_run_)(const char*, int64_t, Sum*, int) = nullptr;
};

}  // namespace

void reduce_moments(const Plan& plan, const Arrays& arrays, int threads) {
  if (plan.method == Method::moments) {
    return drive<MomentAdder<Moments, MomentsOf<Doubles>>>(plan, arrays, threads);
  }
  drive<MomentAdder<WideMoments, WideMomentsOf<Doubles>>>(plan, arrays, threads);
}

}  // namespace tilewise::reduce::TILEWISE_ISA
