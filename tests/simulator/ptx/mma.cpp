// mma.sync, whose operands are d, a, b and c.
#include <cmath>

#include "ptx/instruction.h"
#include "ptx/tensor_core.h"

namespace sim {
namespace {

// A chain of fused multiply-adds, in the order of k.
void multiply_doubles(Lanes lanes, int m, int k) {
  double a[16][16], b[16][8];
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < m * k / 32; ++i) {
      const Cell cell = cell_of_a(lane, i, 1);
      a[cell.row][cell.column] = from_word<double>(lanes[lane]->get(1, i));
    }
    for (int i = 0; i < k / 4; ++i) {
      const Cell cell = cell_of_b(lane, i, 1);
      b[cell.row][cell.column] = from_word<double>(lanes[lane]->get(2, i));
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    double sums[4];
    for (int i = 0; i < m / 4; ++i) {
      const Cell cell = cell_of_d(lane, i);
      sums[i] = from_word<double>(lanes[lane]->get(3, i));
      for (int j = 0; j < k; ++j) sums[i] = std::fma(a[cell.row][j], b[j][cell.column], sums[i]);
    }
    for (int i = 0; i < m / 4; ++i) lanes[lane]->set(0, to_word(sums[i]), i);
  }
}

Action multiply_narrow(const Type& a, const Type& b, int m, int k) {
  const FactorReader read_a(a), read_b(b);
  const int packed = 32 / a.bits, a_count = m * k / 32 / packed, b_count = k / 4 / packed;
  return as_warp([=, &a, &b](Lanes lanes) {
    WarpProduct& product = warp_product;
    for (int lane = 0; lane < 32; ++lane) {
      const Operands& x = *lanes[lane];
      for (int i = 0; i < a_count; ++i) {
        const auto [row, column] = cell_of_a(lane, i, packed);
        const u32 bits = x.get(1, i);
        for (int j = 0; j < packed; ++j) product.a[row][column + j] = read_a(bits >> j * a.bits);
      }
      for (int i = 0; i < b_count; ++i) {
        const auto [row, column] = cell_of_b(lane, i, packed);
        const u32 bits = x.get(2, i);
        for (int j = 0; j < packed; ++j) product.b[row + j][column] = read_b(bits >> j * b.bits);
      }
      for (int i = 0; i < m / 4; ++i) {
        const auto [row, column] = cell_of_d(lane, i);
        product.d[row][column] = x.get(3, i);
      }
    }
    multiply(a, b, 8, k, adder_for(a, false));
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < m / 4; ++i) {
        const auto [row, column] = cell_of_d(lane, i);
        lanes[lane]->set(0, product.d[row][column], i);
      }
    }
  });
}

const Handler mma("mma.sync.aligned", [](Instruction& text) {
  int m, n, k;
  text.take_shape(m, n, k);
  text.require({"row", "col"});
  const Type &d = text.take_type(), &a = text.take_type(), &b = text.take_type(),
             &c = text.take_type();
  const size_t register_bits = 32 * std::max(a.bits, 32);
  text.check(d.bits >= 32 && &c == &d && n == 8 && m * k * a.bits >= register_bits,
             "this form is not simulated");
  text.check(text.count(0) == m / 4u && text.count(1) == m * k * a.bits / register_bits &&
                 text.count(2) == n * k * b.bits / register_bits && text.count(3) == m / 4u,
             "its vectors do not fit its shape");
  if (a.bits < 64) return multiply_narrow(a, b, m, k);
  return as_warp([=](Lanes lanes) { multiply_doubles(lanes, m, k); });
});

}  // namespace
}  // namespace sim
