// wgmma. Each warp computes its own 16 rows, and reads shared memory and its sums only when it
// waits for them.
#include "machine/tensor_map.h"
#include "ptx/instruction.h"
#include "ptx/proxy.h"
#include "ptx/tensor_core.h"

namespace sim {
namespace {

// An operand in shared memory, as its descriptor lays it out. Its rows are those of a, or of b's
// transpose.
class SharedMatrix {
 public:
  SharedMatrix(Word descriptor, bool is_transposed)
      : start_(field(descriptor)),
        leading_(field(descriptor >> 16)),
        stride_(field(descriptor >> 32)),
        swizzle_(descriptor >> 62 ? 256 >> (descriptor >> 62) : 0),
        is_transposed_(is_transposed) {
    if (descriptor >> 49 & 7) SIM_FAULT("a descriptor's base offset is not simulated");
  }

  // Calls put(row - first, k, bits) for 32 bytes of k in each row.
  template <class Put>
  void read(u32 first, u32 rows, int bits, Put put) const {
    if (is_transposed_) {
      for (u32 k = 0; k < 16; ++k) {
        for (u32 row = 0; row < rows; row += 8) {
          const auto* chunk = (const uint16_t*)chunk_at(across_rows(first + row, k));
          for (u32 i = 0; i < 8; ++i) put(row + i, k, chunk[i]);
        }
      }
    } else {
      bits == 8    ? read_along_k<u8>(first, rows, put)
      : bits == 16 ? read_along_k<uint16_t>(first, rows, put)
                   : read_along_k<u32>(first, rows, put);
    }
  }

 private:
  static u32 field(Word bits) { return (bits & 0x3fff) << 4; }

  template <class Element, class Put>
  void read_along_k(u32 first, u32 rows, Put put) const {
    constexpr u32 kCount = 16 / sizeof(Element);
    for (u32 row = 0; row < rows; ++row) {
      for (u32 half = 0; half < 2; ++half) {
        const auto* chunk = (const Element*)chunk_at(along_k(first + row, half));
        for (u32 i = 0; i < kCount; ++i) put(row, half * kCount + i, chunk[i]);
      }
    }
  }

  u32 along_k(u32 row, u32 half) const {
    return row / 8 * stride_ +
           (swizzle_ ? row % 8 * swizzle_ + 16 * half : row % 8 * 16 + half * leading_);
  }

  u32 across_rows(u32 row, u32 k) const {
    if (!swizzle_) return row / 8 * stride_ + k % 8 * 16 + k / 8 * leading_;
    return 2 * row / swizzle_ * leading_ + 2 * row % swizzle_ + k % 8 * swizzle_ + k / 8 * stride_;
  }

  const char* chunk_at(u32 offset) const {
    return read_by_proxy(swizzled(start_ + offset, swizzle_));
  }

  u32 start_, leading_, stride_, swizzle_;
  bool is_transposed_;
};

struct Form {
  int n, k;
  const Type &a, &b;
  bool has_a_in_registers;
  FactorReader read_a{a}, read_b{b};
};

// The operands are d, a, b, and whether to keep d; for floats the signs of a and b; for 16 bits
// whether a, unless it is in registers, and b are transposed.
class Issued {
 public:
  Issued(const Form& form, Lanes lanes) : form_(form), sums_(32 * form.n / 2) {
    const Operands& x = *lanes[0];
    a_ = x[1], b_ = x[2], keeps_ = x[3];
    if (form.a.is_float()) a_sign_ = int(x[4]), b_sign_ = int(x[5]);
    if (form.a.bits == 16)
      a_transposed_ = !form.has_a_in_registers && x[6], b_transposed_ = x[x.size() - 1];
    for (int lane = 0; lane < 32; ++lane) {
      Operands& own = *lanes[lane];
      if (own[2] != b_ || bool(own[3]) != keeps_ || (!form.has_a_in_registers && own[1] != a_)) {
        SIM_FAULT("the lanes of a warp give wgmma different operands");
      }
      for (int i = 0; i < form.n / 2; ++i)
        sums_[lane * form.n / 2 + i] = static_cast<u32*>(own.place(0, i));
      for (int i = 0; form.has_a_in_registers && i < 4; ++i) a_registers_[lane][i] = own.get(1, i);
    }
  }

  void operator()() const {
    WarpProduct& product = warp_product;
    read_a();
    SharedMatrix(b_, b_transposed_)
        .read(0, form_.n, form_.b.bits,
              [&](int column, int k, u32 bits) { product.b[k][column] = form_.read_b(bits); });
    each_sum([&](u32& cell, const u32* sum) { cell = keeps_ ? *sum : 0; });
    multiply(form_.a, form_.b, form_.n, form_.k, adder_for(form_.a, true));
    each_sum([](u32 cell, u32* sum) { *sum = cell; });
  }

 private:
  void read_a() const {
    const auto put = [&](int row, int k, u32 bits) {
      warp_product.a[row][k] = a_sign_ * b_sign_ * form_.read_a(bits);
    };
    const int bits = form_.a.bits, packed = 32 / bits, first = current->index / 32 % 4 * 16;
    if (!form_.has_a_in_registers)
      return SharedMatrix(a_, a_transposed_).read(first, 16, bits, put);
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const auto [row, k] = cell_of_a(lane, i, packed);
        for (int j = 0; j < packed; ++j) put(row, k + j, a_registers_[lane][i] >> j * bits);
      }
    }
  }

  template <class Visit>
  void each_sum(Visit visit) const {
    u32* const* sum = sums_.data();
    const int count = form_.n / 2;
    for (int lane = 0; lane < 32; ++lane) {
      for (int group = 0; group < count; group += 4) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
          const auto [row, column] = cell_of_d(lane, i);
          visit(warp_product.d[row][2 * group + column], *sum++);
        }
      }
    }
  }

  const Form& form_;
  std::vector<u32*> sums_;
  u32 a_registers_[32][4];
  Word a_, b_;
  int a_sign_ = 1, b_sign_ = 1;
  bool keeps_, a_transposed_ = false, b_transposed_ = false;
};

const Handler wgmma("wgmma.mma_async.sync.aligned", [](Instruction& text) {
  int m, n, k;
  text.take_shape(m, n, k);
  const Type &d = text.take_type(), &a = text.take_type(), &b = text.take_type();
  const Form form{n, k, a, b, text.count(1) == 4};
  text.check(d.bits == 32 && m == 64 && n % 8 == 0 && n <= 256 && k * a.bits == 256,
             "this form is not simulated");
  const size_t options = !a.is_float() ? 0 : a.bits != 16 ? 2 : 4 - form.has_a_in_registers;
  text.check(text.count(0) == n / 2u && text.operands.size() == 4 + options,
             "its operands do not fit its form");
  return as_warp([form](Lanes lanes) {
    Warp& warp = *current->warp;
    warp.products.add(Issued(form, lanes)), ++warp.product_count;
  });
});

const Handler wgmma_fence("wgmma.fence.sync.aligned",
                          [](Instruction&) { return as_warp([](Lanes) {}); });

const Handler wgmma_commit("wgmma.commit_group.sync.aligned", [](Instruction&) {
  return as_warp([](Lanes) { current->warp->products.commit(); });
});

const Handler wgmma_wait("wgmma.wait_group.sync.aligned", [](Instruction&) {
  return as_warp([](Lanes lanes) { current->warp->products.wait((*lanes[0])[0]); });
});

}  // namespace
}  // namespace sim
