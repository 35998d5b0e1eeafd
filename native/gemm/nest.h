// What one thread does with one task.
#pragma once

#include "core/scratch.h"
#include "gemm/modes.h"
#include "gemm/plan.h"

namespace tilewise::gemm {

// A rectangle of one product's result, with the parts of the operands that it needs.
struct Task {
  Region a, b, c;
  bool on_diagonal;            // What lies above the diagonal of `c` is not needed.
  Matrix resumed{};            // The sums to start from. If it has no data, they start from zero.
  Matrix bias{};               // If it has no data, there is none.
  Codes a_codes{}, b_codes{};  // An operand that has them is read from there.
  Tensor a_tensor{}, b_tensor{};  // Likewise.
};

Task whole_item(const Problem& problem, const Arguments& arguments, int64_t index);

inline Task part_of(const Task& whole, int64_t row, int64_t rows, int64_t column, int64_t columns,
                    int64_t k, int64_t depth) {
  return {region(whole.a, row, rows, k, depth),
          region(whole.b, k, depth, column, columns),
          region(whole.c, row, rows, column, columns),
          false,
          {},
          moved(whole.bias, row, column),
          moved(whole.a_codes, row, k),
          moved(whole.b_codes, k, column),
          moved(whole.a_tensor, row, k),
          moved(whole.b_tensor, k, column)};
}

Finish finish_for(const Plan& plan, const Arguments& arguments);

// For a plan with a weight kernel, in place of a Nest.
void multiply_panels(const Plan& plan, const Finish& finish, const Task& task);

// The blocked loop nest. It holds the packing buffers, and serves any number of tasks.
class Nest {
 public:
  Nest(const Plan& plan, const Finish& finish, bool direct);

  void run(const Task& task);

 private:
  // Where each buffer starts in the scratch memory, and its strides.
  struct Layout {
    Words a, b;
    int64_t b_offset, sums_offset, sums_stride, tensor_offset, size;
    bool keeps_a;     // Packed rows of A serve several blocks of B.
    bool keeps_sums;  // Sums wait for further blocks of K.
  };

  // One block of K.
  struct Pass {
    int64_t k, depth, steps;
    bool first, last;
    bool a_passed_review;
  };

  Layout lay_out() const;
  int64_t steps_for(int64_t depth) const;
  void pack(const Task& task, bool is_b, int64_t row, int64_t column, const Region& source,
            const PackFormat& format, const Words& target) const;
  Words b_block(const Task& task, const Pass& pass, int64_t column, int64_t columns,
                bool& passed_review) const;
  Words a_strip(const Task& task, Pass& pass, int64_t row, bool fresh) const;
  Lookahead b_after(const Region& b, const Pass& pass, int64_t column) const;
  void multiply_block(const Task& task, Pass& pass, int64_t column);
  void load_resumed(const Region& resumed, const Block& block) const;
  void finish_strip(const Block& block, const Pass& pass, const Region& result,
                    const Matrix& bias) const;

  const Plan& plan_;
  const Schedule& schedule_;
  const Kernel& kernel_;
  const Finish finish_;
  const bool direct_;
  const int parts_;  // Lanes in an element: two if it is complex and the kernel is real.
  const int lane_size_;
  const Layout layout_;
  const Scratch scratch_;
  int64_t unchecked_steps_ = 0;  // Since the last look for an interrupt.
};

// Finishes `count` results, which follow `first` at the strides of `axis`, from one dense array.
void finish_stack(const Packing& packing, const Finish& finish, const char* sums, Task first,
                  const BatchAxis& axis, int64_t count);

// Does `count` tiny products, which follow `first` at the strides of `axis`.
void multiply_stacked(const Plan& plan, const Finish& finish, const Task& first,
                      const BatchAxis& axis, int64_t count);

}  // namespace tilewise::gemm
