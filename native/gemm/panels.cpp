// One task of a product with weights (gemm/weights.h):
//
//   pack A
//   for each panel                 gather its scales, and fetch the next panel
//     for each tile of K           decode it into the first-level cache, and call the kernel
//     finish
//
// A single row skips the cache, and multiplies each weight as soon as it is decoded.
#include <algorithm>

#include "core/load.h"
#include "core/parallel.h"
#include "gemm/nest.h"

namespace tilewise::gemm {
namespace {

constexpr int64_t kStepsBetweenChecks = 1 << 22;

class Panels {
 public:
  Panels(const Plan& plan, const Task& task)
      : plan_(plan),
        task_(task),
        coding_(task.b_codes.coding),
        width_(plan.weights.columns),
        rows_(task.c.rows),
        depth_(task.a.columns),
        block_length_(coding_ ? coding_->block_length : INT64_MAX),
        scale_rows_(coding_ ? ceil_div(depth_, block_length_) * (1 + coding_->has_zero_points) : 1),
        a_pitch_((ceil_div(depth_, 16) | 1) * 16),
        scratch_(4 * ((kPanelDepth + rows_ + scale_rows_) * width_ + rows_ * a_pitch_)),
        values_(reinterpret_cast<float*>(scratch_.data())),
        sums_(values_ + kPanelDepth * width_),
        scales_(sums_ + rows_ * width_),
        a_(scales_ + scale_rows_ * width_) {}

  void run(const Finish& finish) const {
    pack_operand(*plan_.packing, task_.a, task_.a_codes, false, {Type::float32, 1, 1, 0},
                 {bytes(a_), 4 * a_pitch_, 4, 0});
    std::fill_n(scales_, scale_rows_ * width_, 1.0f);  // Raw FP8 keeps these.
    for (int64_t column = 0, unchecked = 0; column < task_.c.columns; column += width_) {
      const int64_t columns = std::min(width_, task_.c.columns - column);
      if (coding_) gather_scales(column, columns);
      multiply(column, columns);
      plan_.packing->finish(bytes(sums_), 4 * width_, finish,
                            region(task_.c, 0, rows_, column, columns),
                            moved(task_.bias, 0, column));
      unchecked += rows_ * depth_ * width_;
      if (unchecked > kStepsBetweenChecks) check_interrupt(), unchecked = 0;
    }
  }

 private:
  static char* bytes(float* floats) { return reinterpret_cast<char*>(floats); }

  void gather_scales(int64_t column, int64_t columns) const {
    const int64_t step = coding_->has_zero_points ? 4 : coding_->scale_step;
    if (coding_->block_lines == 1) {
      const Matrix scales{
          {Type::float32}, coding_->scale_line_stride, step, scales_of(task_.b_codes, column)};
      return plan_.packing->pack({scales, columns, scale_rows_}, {Type::float32, 1, 1, int(width_)},
                                 {bytes(scales_), 4, 4 * width_, 0});
    }
    for (int64_t j = 0; j < columns; ++j) {
      const char* line = scales_of(task_.b_codes, column + j);
      for (int64_t i = 0; i < scale_rows_; ++i)
        scales_[i * width_ + j] = load<float>(line + i * step);
    }
  }

  const char* start_of(int64_t column) const {
    return coding_ ? line_of(task_.b_codes, column) : task_.b.data + column * task_.b.column_stride;
  }

  Lookahead lookahead_from(int64_t column, int64_t stride) const {
    const int64_t columns = std::min(width_, task_.c.columns - column);
    if (columns <= 0) return {};
    const int bits = coding_ ? traits_of(coding_->format).bits : 8 * size_of(task_.b.encoding.type);
    const int64_t length = depth_ * bits / 8;
    if (stride == length) return {start_of(column), 0, 1, columns * length};
    return {start_of(column), stride, columns, length};
  }

  void multiply(int64_t column, int64_t columns) const {
    const int64_t stride = coding_ ? coding_->line_stride : task_.b.column_stride;
    Lookahead next = lookahead_from(column + width_, stride);
    Panel panel{start_of(column),
                stride,
                columns,
                0,
                0,
                scales_,
                block_length_,
                coding_ && coding_->has_zero_points,
                &next};
    std::fill_n(sums_, rows_ * width_, 0.0f);
    if (rows_ == 1 && plan_.weights.multiply_row) {
      panel.depth = depth_ / kPanelDepth * kPanelDepth;
      plan_.weights.multiply_row(panel, a_, sums_);
      panel.k = panel.depth;
    }
    Block block{};
    block.b = {bytes(values_), 4, 4 * width_, 4 * plan_.kernel.columns};
    block.sums = bytes(sums_), block.row_stride = 4 * width_, block.column_stride = 4;
    block.rows = rows_, block.columns = columns;
    block.start = plan_.problem.reproducible ? Start::resume : Start::add;
    for (; panel.k < depth_; panel.k += kPanelDepth) {
      block.steps = panel.depth = std::min(kPanelDepth, depth_ - panel.k);
      plan_.weights.decode(panel, values_);
      block.a = {bytes(a_ + panel.k), 4 * a_pitch_, 4, 0};
      plan_.kernel.multiply(block);
    }
  }

  const Plan& plan_;
  const Task& task_;
  const Coding* const coding_;  // Of B.
  const int64_t width_, rows_, depth_, block_length_, scale_rows_, a_pitch_;
  const Scratch scratch_;
  float *const values_, *const sums_, *const scales_, *const a_;
};

}  // namespace

void multiply_panels(const Plan& plan, const Finish& finish, const Task& task) {
  Panels(plan, task).run(finish);
}

}  // namespace tilewise::gemm
