// One warp's matrix product, in the arithmetic of tensor cores, and its place in the registers.
#pragma once

#include "ptx/types.h"

namespace sim {

// d += a * b. Floats hold the factors of every type but f64 exactly.
struct WarpProduct {
  static constexpr int kRows = 16, kMostColumns = 256, kMostTerms = 64;

  alignas(32) float a[kRows][kMostTerms];
  alignas(32) float b[kMostTerms][kMostColumns + 8];
  alignas(32) unsigned d[kRows][kMostColumns];  // The bits of floats, or integers.
};

// The one that is being computed. It is too large for a fiber's stack.
extern WarpProduct warp_product;

// As in support/tensor_core.py: a step adds some products to the sum so far. It cuts each to a few
// bits below the largest exponent among them, adds those exactly, and truncates the result.
struct Adder {
  int terms, fraction_bits, result_fraction_bits;
};

Adder adder_for(const Type& factor, bool is_wgmma);
void multiply(const Type& a, const Type& b, int n, int k, Adder adder);

// Gives the value of an element's bits.
class FactorReader {
 public:
  explicit FactorReader(const Type& type);
  float operator()(unsigned bits) const {
    return table_ ? table_[bits & mask_] : from_word<float>(bits & mask_);
  }

 private:
  const float* table_ = nullptr;
  unsigned mask_;
};

struct Cell {
  int row, column;
};

// The first of the `packed` elements in a lane's register of a. The others follow along its row.
inline Cell cell_of_a(int lane, int index, int packed) {
  return {lane / 4 + index % 2 * 8, (index / 2 * 4 + lane % 4) * packed};
}

// Likewise, along its column.
inline Cell cell_of_b(int lane, int index, int packed) {
  return {(index * 4 + lane % 4) * packed, lane / 4};
}

inline Cell cell_of_d(int lane, int index) {
  return {lane / 4 + index / 2 % 2 * 8, index / 4 * 8 + lane % 4 * 2 + index % 2};
}

}  // namespace sim
