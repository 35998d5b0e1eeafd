// Correctly rounded products, as core/exact.py has them. An operand's one plane is a copy in
// float32, whose lines run along K.
#include <cmath>
#include <cstring>

#include "core/convert.h"
#include "core/load.h"
#include "gemm/runs.h"
#include "gemm/staged.h"
#include "reduce/plan.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

constexpr int64_t kLanes = 8, kWordBits = 32;
constexpr int64_t kTermsBetweenChecks = 1 << 22;

// What is known of the lines of one operand.
struct Lines {
  Planes values;
  double *norms = nullptr, *spans = nullptr;
  uint32_t* masks = nullptr;  // A bit for each entry that is not zero, in an order of their own.

  const float* operator[](int64_t line) const {
    return reinterpret_cast<const float*>(values.line(0, line));
  }
};

class ExactStage {
 public:
  explicit ExactStage(const StagedPlan& plan)
      : plan_(plan),
        depth_(plan.panel_depth),
        words_(ceil_div(depth_, kLanes * kWordBits) * kLanes),
        a_{Planes(plan, false)},
        b_{Planes(plan, true)},
        memory_(size_of_side(a_, plan.panel_rows) + size_of_side(b_, plan.panel_columns)) {
    place(a_, plan.panel_rows, memory_.data());
    place(b_, plan.panel_columns, memory_.data() + size_of_side(a_, plan.panel_rows));
  }

  void prepare(bool is_b, const Region& lines, int64_t first) const {
    const Lines& own = is_b ? b_ : a_;
    plan_.tile.packing->pack(lines, {Type::float32, 1, kLanes, 0},
                             {own.values.line(0, first), own.values.pitch(), sizeof(float), 0});
    for (int64_t line = first; line < first + lines.rows; ++line) measure(own, line);
  }

  void multiply(const Task& tile, int64_t row, int64_t column) const {
    const int64_t pitch = plan_.tile.problem.c.row_stride;
    const Scratch sums(pitch * tile.c.rows);
    TileProduct(plan_.tile).run(a_.values[0], b_.values[0], tile, row, column, sums.data());
    int64_t unchecked = 0;
    for (int64_t line = 0; line < tile.c.rows; ++line) {
      double* own = reinterpret_cast<double*>(sums.data() + line * pitch);
      for (int64_t at = 0; at < tile.c.columns; at += kPiece) {
        const int64_t count = std::min(kPiece, tile.c.columns - at);
        unchecked += depth_ * settle(own + at, count, row + line, column + at);
        if (unchecked > kTermsBetweenChecks) check_interrupt(), unchecked = 0;
      }
    }
    const Finish rounding{Type::float64, Type::float64, true, {}, {}, {}};
    plan_.tile.packing->finish(sums.data(), pitch, rounding, tile.c, {});
  }

 private:
  int64_t size_of_side(const Lines& side, int64_t lines) const {
    return side.values.size() + round_up(lines * (2 * sizeof(double) + 4 * words_), 64);
  }

  static void place(Lines& side, int64_t lines, char* data) {
    side.values.place(data);
    side.norms = reinterpret_cast<double*>(data + side.values.size());
    side.spans = side.norms + lines;
    side.masks = reinterpret_cast<uint32_t*>(side.spans + lines);
  }

  void measure(const Lines& side, int64_t line) const {
    const float* values = side[line];
    uint32_t* mask = side.masks + line * words_;
    double squares[kLanes] = {};
    uint32_t lowest[kLanes];  // Less one, so that a zero's wraps round.
    std::fill_n(lowest, kLanes, UINT32_MAX);
    for (int64_t first = 0; first < depth_; first += kLanes * kWordBits, mask += kLanes) {
      uint32_t words[kLanes] = {};
      const int64_t end = std::min(depth_, first + kLanes * kWordBits);
      for (int64_t k = first; k < end; k += kLanes) {
        _Pragma("GCC unroll 1") for (int i = 0; i < kLanes; ++i) {
          const uint32_t size = bit_cast<uint32_t>(values[k + i]) & INT32_MAX;
          const uint32_t rest = size << 9 ? size & (size - 1) : 0;
          const float bit = bit_cast<float>(size) - bit_cast<float>(rest);
          lowest[i] = std::min(lowest[i], bit_cast<uint32_t>(bit) - 1);
          squares[i] += double(values[k + i]) * values[k + i];
          words[i] = 2 * words[i] + (size != 0);
        }
      }
      std::memcpy(mask, words, sizeof words);
    }
    for (int i = 1; i < kLanes; ++i) {
      squares[0] += squares[i], lowest[0] = std::min(lowest[0], lowest[i]);
    }
    const double norm = std::sqrt(squares[0]) * (1 + 0x1p-30);  // Above its own rounding errors.
    side.norms[line] = norm;
    side.spans[line] = norm == 0 ? 0 : norm / bit_cast<float>(lowest[0] + 1);
  }

  bool meet(int64_t row, int64_t column) const {
    const uint32_t *x = a_.masks + row * words_, *y = b_.masks + column * words_;
    uint32_t shared = 0;
    for (int64_t i = 0; i < words_; ++i) shared |= x[i] & y[i];
    return shared != 0;
  }

  // Replaces the sums that might round wrongly, and returns how many those were.
  int64_t settle(double* sums, int64_t count, int64_t row, int64_t column) const {
    alignas(64) double ends[2][kPiece];
    const double scale = (depth_ + 8) * 0x1p-53 * a_.norms[row], span = a_.spans[row];
    const double *norms = b_.norms + column, *spans = b_.spans + column;
    for (int64_t i = 0; i < count; ++i) {
      const double error = scale * norms[i];
      // An infinity or a NaN is final, and makes the error one too.
      const double margin = (span * spans[i] > 0x1p53) & (error < 0x1p1000) ? error : 0;
      sums[i] += 0.0;
      ends[0][i] = sums[i] - margin, ends[1][i] = sums[i] + margin;
    }
    const Type type = plan_.problem.c.encoding.type;
    const int size = size_of(type);
    alignas(64) char rounded[2][kPiece * sizeof(float)];
    const Converter round = converter(Type::float64, type);
    for (int end = 0; end < 2; ++end)
      round(reinterpret_cast<char*>(ends[end]), rounded[end], count);
    if (std::memcmp(rounded[0], rounded[1], count * size) == 0) return 0;

    int64_t redone = 0;
    for (int64_t i = 0; i < count; ++i) {
      const char *low = rounded[0] + i * size, *high = rounded[1] + i * size;
      const bool agree = size == 2 ? load<uint16_t>(low) == load<uint16_t>(high)
                                   : load<uint32_t>(low) == load<uint32_t>(high);
      if (agree || (sums[i] == 0 && !meet(row, column + i))) continue;
      sums[i] = reduce::TILEWISE_ISA::exact_dot(a_[row], b_[column + i], depth_), ++redone;
    }
    return redone;
  }

  const StagedPlan& plan_;
  const int64_t depth_, words_;
  Lines a_, b_;
  const Scratch memory_;
};

}  // namespace

void multiply_exactly(const StagedPlan& plan, const Arguments& arguments) {
  StagedRun<ExactStage>(plan, arguments).run();
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
