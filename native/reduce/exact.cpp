// Exact reductions, into the fixed-point sums of fixed_point.cuh.
//
// Depositing each term there would take some 3 ns. So a run of terms is first cut, in vector
// arithmetic, at places that its largest term sets: adding 1.5·2^k to a smaller number rounds it to
// a multiple of 2^(k - 52), and leaves that multiple as an integer in the low bits. The integers
// add up exactly, and what the rounding lost is cut again. Two cuts take 103 bits, which is nearly
// always all. Products are first split into their rounded value and its error.

#include "core/load.h"
#include "core/scratch.h"
#include "gpu/kernels/reduce/exact_moments.cuh"
#include "reduce/driver.h"

namespace tilewise::reduce::TILEWISE_ISA {
namespace {

using namespace fixed_point;

constexpr int64_t kLongestRun = 2048;  // The integers of a cut have 52 bits, and their sum 63.
constexpr int64_t kShortestRunToCut = 8;
constexpr int kMostRounds = 4;
constexpr int64_t kRowsPerCarry = 256;

struct ExactSum {
  Word words[kWords];

  auto adder() {
    return [this](int index, Word amount) { words[index] += amount; };
  }
};

void merge(ExactSum& sum, const ExactSum& other) {
  for (int i = 0; i < kWords; ++i) sum.words[i] += other.words[i];
  carry(sum.words, 0, kDigits - 1);
}

// An e such that every term is smaller than 2^e. It is 1025 if one is infinite or NaN.
int exponent_bound(const double* terms, int64_t count) {
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i)
    largest = std::max(largest, uint32_t(bits_of(terms[i]) >> 31));
  return int(largest >> 21) - 1022;
}

// Takes multiples of 2^(bound - 51) from numbers that are at most 2^bound in size.
class Cut {
 public:
  explicit Cut(int bound) : bound_(bound), shift_(from_bits(Bits(2 * (bound + 1024) + 1) << 51)) {}

  double remainder_of(double term) {
    const double shifted = term + shift_;
    shifted_bits_ += bits_of(shifted);
    return term - (shifted - shift_);
  }

  Dyadic taken(int64_t count) const {
    const Word units = Word(shifted_bits_ - count * bits_of(shift_));
    return {units < 0, Bits(std::abs(units)), bound_ - 51};
  }

 private:
  int bound_;
  double shift_;
  Bits shifted_bits_ = 0;
};

// `remainders` is room for as many terms, and may be `terms` itself.
void add_terms(ExactSum& sum, const double* terms, int64_t count, double* remainders) {
  for (int round = 0; round < kMostRounds && count >= kShortestRunToCut; ++round) {
    // At the lowest bound, the second cut's unit is the smallest subnormal.
    const int bound = std::max(exponent_bound(terms, count), -971);
    if (bound > 1021) break;
    Cut upper(bound), lower(bound - 52);
    Bits left = 0;
    TILEWISE_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      remainders[i] = lower.remainder_of(upper.remainder_of(terms[i]));
      left |= bits_of(remainders[i]);
    }
    deposit(upper.taken(count), sum.adder());
    deposit(lower.taken(count), sum.adder());
    if ((left & ~kSignBit) == 0) return;
    terms = remainders;
  }
  for (int64_t i = 0; i < count; ++i) deposit(terms[i], sum.adder());
}

// A run of an operand as real factors: the real parts, then any imaginary parts or trailing bits.
struct Factors {
  const double *first, *second;
};

bool has_trailing_bits(const Input& operand) {
  return operand.encoding.type == Type::int64 || operand.encoding.type == Type::uint64;
}

class ExactAdder {
 public:
  using Sum = ExactSum;

  ExactAdder(const Plan& plan, const Arrays& arrays)
      : plan_(plan), arrays_(arrays), scratch_(sizeof(Buffers) + most_sums(plan) * sizeof(Sum)) {}

  Sum* add_up(const Tile& tile, int64_t first, int64_t last) {
    Sum* sums = reinterpret_cast<Sum*>(&buffers() + 1);
    if (plan_.merges) return merge_records(plan_, arrays_.x, tile, first, last, sums);
    std::fill_n(sums, tile.sums, Sum{});
    const Place& step = plan_.columns.axis.step;
    Walk walk(plan_.rows, tile.place, first);
    for (int64_t row = first; row < last; ++row, walk.advance()) {
      const Place& place = walk.place();
      for (int64_t column = 0; column < tile.columns; ++column) {
        add_run(sums + column * plan_.parts, arrays_.x + place.x + column * step.x,
                arrays_.y + place.y + column * step.y, piece_at(plan_.fold, place.fold));
      }
      if ((row + 1) % kRowsPerCarry != 0) continue;
      for (int64_t i = 0; i < tile.sums; ++i) carry(sums[i].words, 0, kDigits - 1);
      check_interrupt();
    }
    return sums;
  }

  const void* finish(Sum* sums, int64_t count) {
    const bool narrow = plan_.result != Type::float64 && plan_.result != Type::complex128;
    double* values = buffers().products;
    if (plan_.term == Term::variance) {
      for (int64_t i = 0; i < count / plan_.parts; ++i) {
        values[i] = exact_variance(reinterpret_cast<Word*>(sums + i * plan_.parts), plan_.parts - 1,
                                   plan_.statistic, narrow);
      }
      return values;
    }
    for (int64_t i = 0; i < count; ++i) {
      values[i] = plan_.term == Term::mean ? exact_mean(sums[i].words, plan_.statistic, narrow)
                                           : rounded(sums[i].words, plan_.root, narrow);
    }
    return values;
  }

 private:
  struct Buffers {
    double x[2 * kLongestRun], y[2 * kLongestRun];
    double products[kLongestRun + 8], errors[kLongestRun], pairs[2 * kLongestRun];
  };

  Buffers& buffers() const { return *reinterpret_cast<Buffers*>(scratch_.data()); }

  Factors read(const Input& operand, const char* run, int64_t count, double* first) const {
    if (is_array_of(Type::float64, operand)) return {reinterpret_cast<const double*>(run), nullptr};
    const Type type = operand.encoding.type;
    const auto read_as = [&](Type wide, void* buffer) {
      find_reader(type, wide)(run, operand.lane_stride, count, operand.encoding, buffer);
    };
    double *second = first + kLongestRun, *pairs = buffers().pairs;
    if (kind(type) == Kind::complex) {
      read_as(Type::complex128, pairs);
      if (plan_.term >= Term::mean) share_nans(pairs, count);
      for (int64_t i = 0; i < count; ++i) first[i] = pairs[2 * i], second[i] = pairs[2 * i + 1];
    } else if (has_trailing_bits(operand)) {
      read_as(Type::uint64, pairs);
      for (int64_t i = 0; i < count; ++i) {
        second[i] = trailing_bits(load<Bits>(pairs + i), type == Type::int64, first[i]);
      }
    } else {
      read_as(Type::float64, first);
      second = nullptr;
    }
    return {first, second};
  }

  void add_products(Sum& sum, double sign, const double* x, const double* y, int64_t count,
                    bool trailing) const {
    double *products = buffers().products, *errors = buffers().errors;
    Bits unsafe = 0, inexact = 0;
    TILEWISE_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      products[i] = sign * x[i] * y[i];
      errors[i] = std::fma(sign * x[i], y[i], -products[i]);
      inexact |= bits_of(errors[i]);
      unsafe |= !splits_exactly(x[i], y[i], products[i]);
    }
    if (!unsafe) {
      add_terms(sum, products, count, products);
      if (inexact) add_terms(sum, errors, count, errors);
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      if (trailing && !(is_finite(x[i]) && is_finite(y[i]))) continue;
      deposit_product(sign * x[i], y[i], sum.adder());
    }
  }

  void add_run(Sum* sums, const char* x_run, const char* y_run, int64_t count) const {
    const Factors x = read(plan_.x, x_run, count, buffers().x);
    int parts = plan_.parts;
    if (plan_.term != Term::square && plan_.term != Term::product) {
      parts -= plan_.term == Term::variance;
      add_terms(sums[0], x.first, count, buffers().products);
      if (x.second) add_terms(sums[parts - 1], x.second, count, buffers().products);
      if (plan_.term != Term::variance) return;
      sums += parts, parts = 1;  // The squares come last.
    }
    const Factors y = plan_.term != Term::product ? x : read(plan_.y, y_run, count, buffers().y);
    for (int i = 0; i < (x.second ? 2 : 1); ++i) {
      for (int j = 0; j < (y.second ? 2 : 1); ++j) {
        const Pairing pairing =
            pair_factors(i, has_trailing_bits(plan_.x), j, has_trailing_bits(plan_.y));
        if (pairing.part >= parts) continue;
        add_products(sums[pairing.part], pairing.sign, i ? x.second : x.first,
                     j ? y.second : y.first, count, pairing.trailing);
      }
    }
  }

  const Plan& plan_;
  const Arrays& arrays_;
  const Scratch scratch_;
};

}  // namespace

void reduce_exactly(const Plan& plan, const Arrays& arrays, int threads) {
  drive<ExactAdder>(plan, arrays, threads);
}

double exact_dot(const float* x, const float* y, int64_t count) {
  constexpr int64_t kRun = 512;
  ExactSum sum{};
  double products[kRun];
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t run = std::min(kRun, count - first);
    for (int64_t i = 0; i < run; ++i) products[i] = double(x[first + i]) * y[first + i];
    add_terms(sum, products, run, products);
  }
  return rounded(sum.words, false, true);
}

}  // namespace tilewise::reduce::TILEWISE_ISA
