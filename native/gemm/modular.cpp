// Products modulo q, as core/residues.py has them. Planes hold int8 with int32 sums, or float32
// with float64 sums. All the arithmetic on residues is exact in float64.
//
// Thin and tiny products have no planes. They add up whole terms in 192 bits.
#include <optional>

#include "core/convert.h"
#include "gemm/runs.h"
#include "gemm/staged.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

constexpr int kLimbs = 3, kLimbBits = 21;
constexpr int64_t kLines = 8;  // They are read together, in case they lie across the memory.

// For a size under 2^51.
double nearest_integer(double x) { return x + 0x1.8p52 - 0x1.8p52; }

// Modulo 2^64, and likewise for a size under 2^51. AVX2 has no such conversion.
uint64_t as_integer(double whole) {
  return bit_cast<uint64_t>(whole + 0x1.8p52) - bit_cast<uint64_t>(0x1.8p52);
}

// Into [0, q). Most operands are there already, or one step below.
void reduce(uint64_t* values, int64_t count, Type type, uint64_t q) {
  const uint64_t wraps = type == Type::uint64 ? 0 : q;
  uint64_t outside = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t raised = values[i] + (int64_t(values[i]) < 0 ? wraps : 0);
    outside |= raised | (q - 1 - raised);
    values[i] = raised;
  }
  for (int64_t i = 0; int64_t(outside) < 0 && i < count; ++i) {
    const bool negative = wraps && int64_t(values[i]) < 0;
    values[i] = negative ? q - 1 - ~values[i] % q : values[i] % q;
  }
}

using Residues = uint64_t[kLines][kPiece];

void read_residues(const Packing& packing, const Region& lines, uint64_t q, Residues& values) {
  packing.pack(lines, {Type::uint64, 1, 1, 0},
               {reinterpret_cast<char*>(values), sizeof values[0], sizeof(uint64_t), 0});
  for (int64_t row = 0; row < lines.rows; ++row) {
    reduce(values[row], lines.columns, lines.encoding.type, q);
  }
}

// Adds any addend to the residues of a tile, and stores them.
class ResidueWriter {
 public:
  ResidueWriter(const Task& tile, uint64_t q)
      : tile_(tile), q_(q), writer_(Type::uint64, tile.c.encoding.type, tile.c.column_stride) {
    if (tile.bias.data) reader_.emplace(tile.bias.encoding, tile.bias.column_stride, Type::uint64);
  }

  void write(uint64_t* results, int64_t count, int64_t row, int64_t column) const {
    if (reader_) {
      const uint64_t q = q_;
      alignas(64) uint64_t addends[kPiece];
      reader_->copy(moved(tile_.bias, row, column).data, count, reinterpret_cast<char*>(addends));
      reduce(addends, count, tile_.bias.encoding.type, q);
      for (int64_t i = 0; i < count; ++i) {
        const uint64_t less = results[i] + addends[i] - q;
        results[i] = less + (int64_t(less) < 0 ? q : 0);
      }
    }
    writer_.write(reinterpret_cast<char*>(results), count, moved(tile_.c, row, column).data);
  }

 private:
  const Task& tile_;
  const uint64_t q_;
  const RunWriter writer_;
  std::optional<RunReader> reader_;
};

template <class Entry, class Sum>
class ModularStage {
 public:
  ModularStage(const StagedPlan& plan, const Basis& basis)
      : plan_(plan),
        basis_(basis),
        count_(std::max<int64_t>(basis.moduli.size(), 1)),
        a_(plan, false),
        b_(plan, true),
        memory_(count_ * (a_.size() + b_.size())) {
    a_.place(memory_.data()), b_.place(memory_.data() + count_ * a_.size());
  }

  void prepare(bool is_b, const Region& lines, int64_t first) const {
    alignas(64) Residues values;
    for (int64_t line = 0; line < lines.rows; line += kLines) {
      const int64_t rows = std::min(kLines, lines.rows - line);
      for (int64_t at = 0; at < lines.columns; at += kPiece) {
        const int64_t count = std::min(kPiece, lines.columns - at);
        read_residues(*plan_.tile.packing, region(lines, line, rows, at, count), basis_.modulus,
                      values);
        for (int64_t row = 0; row < rows; ++row) {
          write_planes(values[row], count, is_b, first + line + row, at);
        }
      }
    }
  }

  void multiply(const Task& tile, int64_t row, int64_t column) const {
    const int64_t pitch = plan_.tile.problem.c.row_stride, size = pitch * tile.c.rows;
    const Scratch sums(count_ * size);
    TileProduct product(plan_.tile);
    for (int64_t i = 0; i < count_; ++i) {
      product.run(a_[i], b_[i], tile, row, column, sums.data() + i * size);
    }
    const ResidueWriter writer(tile, basis_.modulus);
    alignas(64) uint64_t results[kPiece];
    for (int64_t line = 0; line < tile.c.rows; ++line) {
      for (int64_t at = 0; at < tile.c.columns; at += kPiece) {
        const int64_t count = std::min(kPiece, tile.c.columns - at);
        rebuild(sums.data() + line * pitch + at * sizeof(Sum), size, count, results);
        writer.write(results, count, line, at);
      }
    }
  }

 private:
  void write_planes(const uint64_t* residues, int64_t count, bool is_b, int64_t line,
                    int64_t at) const {
    const uint64_t q = basis_.modulus;
    const auto centred = [=](int64_t i) {
      return residues[i] - (int64_t(residues[i]) > int64_t((q - 1) / 2) ? q : 0);
    };
    const auto plane = [&](int64_t index) {
      return reinterpret_cast<Entry*>((is_b ? b_ : a_).line(index, line)) + at;
    };
    if (basis_.moduli.empty()) {
      Entry* __restrict target = plane(0);
      for (int64_t i = 0; i < count; ++i) target[i] = Entry(int32_t(centred(i)));
      return;
    }
    alignas(64) double limbs[kLimbs][kPiece];
    for (int64_t i = 0; i < count; ++i) {
      constexpr uint32_t kMask = (1 << kLimbBits) - 1;
      const uint64_t value = centred(i);
      limbs[0][i] = int32_t(value & kMask), limbs[1][i] = int32_t(value >> kLimbBits & kMask);
      limbs[2][i] = int32_t(value >> 32) >> (2 * kLimbBits - 32);
    }
    for (int64_t index = 0; index < count_; ++index) {
      const Basis::Modulus& modulus = basis_.moduli[index];
      const double p = modulus.value, reciprocal = 1 / p;
      const auto reduced = [=](double x) { return x - p * nearest_integer(x * reciprocal); };
      const double low = is_b ? 1 : modulus.inverse, middle = reduced(low * (1 << kLimbBits));
      const double high = reduced(middle * (1 << kLimbBits));
      Entry* __restrict target = plane(index);
      for (int64_t i = 0; i < count; ++i) {
        const double residue =
            reduced(limbs[0][i] * low + limbs[1][i] * middle + limbs[2][i] * high);
        // In a byte, 128 wraps to the same residue of 256.
        target[i] = std::is_integral_v<Entry> ? Entry(int32_t(residue)) : Entry(residue);
      }
    }
  }

  void rebuild(const char* first, int64_t plane_size, int64_t count, uint64_t* results) const {
    const uint64_t q = basis_.modulus;
    const auto settled = [=](uint64_t near_zero) {
      return near_zero + (int64_t(near_zero) < 0 ? q : 0);
    };
    if (basis_.moduli.empty()) {
      const Sum* sums = reinterpret_cast<const Sum*>(first);
      const double p = q, reciprocal = 1 / p;
      for (int64_t i = 0; i < count; ++i) {
        results[i] = settled(as_integer(sums[i] - p * nearest_integer(sums[i] * reciprocal)));
      }
      return;
    }
    alignas(64) double turns[kPiece], quotients[kPiece];
    for (int64_t i = 0; i < count; ++i) results[i] = 0, turns[i] = quotients[i] = 0;
    for (const Basis::Modulus& modulus : basis_.moduli) {
      const Sum* sums = reinterpret_cast<const Sum*>(first);
      const uint64_t weight = modulus.weight;
      const double p = modulus.value, reciprocal = 1 / p, share = double(weight) / q;
      for (int64_t i = 0; i < count; ++i) {
        double t = sums[i];
        if (!std::is_integral_v<Sum>) t -= p * nearest_integer(t * reciprocal);
        results[i] += as_integer(t) * weight;
        turns[i] += t * reciprocal, quotients[i] += t * share;
      }
      first += plane_size;
    }
    const uint64_t weight = basis_.total_weight;
    const double share = double(weight) / q;
    for (int64_t i = 0; i < count; ++i) {
      const double s = nearest_integer(turns[i]);
      const uint64_t quotient = as_integer(quotients[i] - s * share);
      results[i] = settled(results[i] - as_integer(s) * weight - quotient * q);
    }
  }

  const StagedPlan& plan_;
  const Basis& basis_;
  const int64_t count_;  // Of planes.
  Planes a_, b_;
  const Scratch memory_;
};

struct WideSum {
  unsigned __int128 low;
  uint64_t carries;

  void add_products(const uint64_t* x, const uint64_t* y, int64_t count) {
    auto [sum, over] = *this;
    const auto term = [=](int64_t i) { return (unsigned __int128)x[i] * y[i]; };
    const auto add = [](auto& to, auto terms) { return __builtin_add_overflow(to, terms, &to); };
    int64_t i = 0;
    // A term is under 2^126, so four cannot overflow.
    for (; i + 4 <= count; i += 4)
      over += add(sum, term(i) + term(i + 1) + term(i + 2) + term(i + 3));
    for (; i < count; ++i) over += add(sum, term(i));
    *this = {sum, over};
  }

  uint64_t modulo(uint64_t q) const {
    if (!carries) return low % q;
    return (((unsigned __int128)carries << 64 | low >> 64) % q << 64 | uint64_t(low)) % q;
  }
};

// Of at most kLines rows and columns.
void sum_tile(const WideSumsPlan& plan, const Task& tile) {
  const int64_t rows = tile.c.rows, columns = tile.c.columns, depth = tile.a.columns;
  alignas(64) Residues a, b;
  WideSum sums[kLines * kLines];
  std::fill_n(sums, rows * columns, WideSum{});
  for (int64_t at = 0; at < depth; at += kPiece) {
    if (at > 0) check_interrupt();
    const int64_t count = std::min(kPiece, depth - at);
    read_residues(*plan.packing, region(tile.a, 0, rows, at, count), plan.modulus, a);
    read_residues(*plan.packing, transposed(region(tile.b, at, count, 0, columns)), plan.modulus,
                  b);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) sums[i * columns + j].add_products(a[i], b[j], count);
    }
  }
  const ResidueWriter writer(tile, plan.modulus);
  for (int64_t i = 0; i < rows; ++i) {
    uint64_t results[kLines];
    for (int64_t j = 0; j < columns; ++j) results[j] = sums[i * columns + j].modulo(plan.modulus);
    writer.write(results, columns, i, 0);
  }
}

}  // namespace

void multiply_in_wide_sums(const WideSumsPlan& plan, const Arguments& arguments) {
  constexpr int64_t kDepthOfTask = 1 << 12, kDepthWorthATile = 32;
  const Problem& problem = plan.problem;
  const int64_t down = ceil_div(problem.m, kLines), across = ceil_div(problem.n, kLines);
  int64_t tiles = down * across;
  for (const BatchAxis& axis : problem.batch) tiles *= axis.size;
  const int64_t step = ceil_div(kDepthOfTask, problem.k + kDepthWorthATile);
  parallel_for(plan.threads, ceil_div(tiles, step), [&](int64_t task) {
    for (int64_t tile = task * step; tile < std::min((task + 1) * step, tiles); ++tile) {
      const int64_t row = tile / across % down * kLines, column = tile % across * kLines;
      Task whole = whole_item(problem, arguments, tile / across / down);
      if (problem.epilogue.reads_c) whole.bias = whole.c;
      sum_tile(plan, part_of(whole, row, std::min(kLines, problem.m - row), column,
                             std::min(kLines, problem.n - column), 0, problem.k));
    }
  });
}

void multiply_modular(const StagedPlan& plan, const Basis& basis, const Arguments& arguments) {
  if (plan.tile.problem.a.encoding.type == Type::int8) {
    return StagedRun<ModularStage<int8_t, int32_t>>(plan, arguments).run(basis);
  }
  StagedRun<ModularStage<float, double>>(plan, arguments).run(basis);
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
