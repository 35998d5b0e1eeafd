// The one loop nest:
//
//   for each block of K
//     for each block of columns            pack B, for the second-level cache
//       for each strip of rows             pack A, the first time round
//         kernel
//         finish the strip, if its sums are complete
//
// Floats keep their sums until the last block of K, so that they are rounded once. Integers add
// each block to the result, so their lanes need to be exact for one block only.
#include "gemm/nest.h"

#include <algorithm>
#include <cstring>

#include "core/parallel.h"

namespace tilewise::gemm {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kStepsBetweenChecks = 1 << 22;
// So many rows give the kernel time to fetch a block of B. Any sooner, it might be evicted again.
constexpr int64_t kRowsThatFetchB = 128;

// An odd number of cache lines, so that neighbouring rows fall into different sets of the cache.
int64_t spread(int64_t bytes) { return (ceil_div(bytes, kCacheLine) | 1) * kCacheLine; }

// Nothing, unless the elements lie side by side in one direction.
Lookahead lookahead_over(const Region& source) {
  const int size = size_of(source.encoding.type);
  const Region x = source.column_stride == size ? source : transposed(source);
  if (x.column_stride != size) return {};
  return {x.data, x.row_stride, x.rows, x.columns * size};
}

}  // namespace

Nest::Nest(const Plan& plan, const Finish& finish, bool direct)
    : plan_(plan),
      schedule_(plan.schedule),
      kernel_(plan.kernel),
      finish_(finish),
      direct_(direct),
      parts_(size_of(finish.sums) / size_of(kernel_.lane)),
      lane_size_(size_of(kernel_.lane)),
      layout_(lay_out()),
      scratch_(layout_.size) {}

int64_t Nest::steps_for(int64_t depth) const {
  if (kernel_.group == 1) return depth * parts_;
  return round_up(ceil_div(depth, kernel_.group), kernel_.padded);
}

Nest::Layout Nest::lay_out() const {
  const Schedule& s = schedule_;
  const int64_t steps = steps_for(s.block_depth), lines = s.block_columns * parts_;
  const int64_t line_bytes = spread(steps * lane_size_),
                micropanel_bytes = kernel_.columns * lane_size_;
  Layout layout{};
  layout.keeps_a = s.block_columns < s.task_columns;
  layout.keeps_sums = s.block_depth < s.task_depth && kind(finish_.accumulator) >= Kind::real;

  if (s.packs_a) {
    layout.a = {nullptr, line_bytes, lane_size_, 0};
    // A padded kernel reads a whole tile, from wherever the last strip starts.
    layout.size = ((layout.keeps_a ? s.task_rows : s.pack_rows) + kernel_.rows) * line_bytes;
  }
  layout.b_offset = layout.size;
  if (s.packs_b && kernel_.form == Form::dot) {
    layout.b = {nullptr, line_bytes, lane_size_, 0};
    layout.size += lines * line_bytes;
  } else if (s.packs_b) {
    // Micropanels pay off from the second strip of A on. Until then, whole rows are quicker to
    // write.
    const int64_t micropanels = ceil_div(lines, kernel_.columns);
    layout.b =
        s.task_rows <= kernel_.rows && kernel_.group == 1
            ? Words{nullptr, lane_size_, spread(micropanels * micropanel_bytes), micropanel_bytes}
            : Words{nullptr, lane_size_, micropanel_bytes, spread((steps + 1) * micropanel_bytes)};
    layout.size += std::max(micropanels * layout.b.micropanel_stride, steps * layout.b.step_stride);
  }
  layout.sums_offset = layout.size;
  if (!direct_) {
    const int64_t bytes = (layout.keeps_sums ? s.task_columns * parts_ : lines) * lane_size_;
    layout.sums_stride = bytes < kCacheLine ? bytes : spread(bytes);
    layout.size += (layout.keeps_sums ? s.task_rows : s.strip_rows) * layout.sums_stride;
  }
  layout.tensor_offset = layout.size;
  if (plan_.problem.a_modes || plan_.problem.b_modes) layout.size += tensor_buffer_bytes(kernel_);
  return layout;
}

// `source` starts at this row and column of the task's operand.
inline void Nest::pack(const Task& task, bool is_b, int64_t row, int64_t column,
                       const Region& source, const PackFormat& format, const Words& target) const {
  if (const Tensor& tensor = is_b ? task.b_tensor : task.a_tensor; tensor.modes) {
    return pack_tensor(*plan_.packing, moved(tensor, row, column), source, is_b, format, target,
                       scratch_.data() + layout_.tensor_offset);
  }
  const Codes codes = moved(is_b ? task.b_codes : task.a_codes, row, column);
  pack_operand(*plan_.packing, source, codes, is_b, format, target);
}

Words Nest::b_block(const Task& task, const Pass& pass, int64_t column, int64_t columns,
                    bool& passed_review) const {
  const Region source = region(task.b, pass.k, pass.depth, column, columns);
  if (!schedule_.packs_b) {
    return {source.data, source.column_stride, source.row_stride, kernel_.columns * lane_size_};
  }
  Words words = layout_.b;
  words.data = scratch_.data() + layout_.b_offset;
  const int micropanel_lines = kernel_.form == Form::dot ? 0 : kernel_.columns / parts_;
  if (parts_ == 1) {
    pack(task, true, pass.k, column, source,
         {kernel_.element, kernel_.group, kernel_.padded, micropanel_lines}, words);
  } else {
    const Words gapped{words.data, 2 * words.line_stride, 2 * words.step_stride,
                       words.micropanel_stride};
    pack(task, true, pass.k, column, source, {finish_.accumulator, 1, 1, micropanel_lines}, gapped);
    plan_.packing->expand_complex(finish_.accumulator, kernel_.form, gapped, micropanel_lines,
                                  source.columns, pass.depth);
  }
  if (kernel_.review_b) passed_review = kernel_.review_b(words, source.columns, pass.steps);
  return words;
}

Words Nest::a_strip(const Task& task, Pass& pass, int64_t row, bool fresh) const {
  const int64_t rows = std::min(schedule_.pack_rows, task.a.rows - row);
  const Region source = region(task.a, row, rows, pass.k, pass.depth);
  if (!schedule_.packs_a) {
    return {source.data, source.row_stride, parts_ == 1 ? source.column_stride : lane_size_, 0};
  }
  Words words = layout_.a;
  const int64_t row_in_pack = row % schedule_.pack_rows;
  words.data = scratch_.data() + (layout_.keeps_a ? row : row_in_pack) * words.line_stride;
  if (fresh && row_in_pack == 0) {
    const Type element = parts_ == 1 ? kernel_.element : finish_.accumulator;
    pack(task, false, row, pass.k, source, {element, kernel_.group, kernel_.padded, 0}, words);
    if (kernel_.review_a) pass.a_passed_review &= kernel_.review_a(words, rows, pass.steps);
  }
  return words;
}

void Nest::finish_strip(const Block& block, const Pass& pass, const Region& result,
                        const Matrix& bias) const {
  const bool integers = kind(finish_.accumulator) <= Kind::integer;
  const bool changes_sums = finish_.canonical_nans || bias.data ||
                            finish_.epilogue.activation.kind != ActivationKind::none;
  if (direct_ ? !(pass.last && changes_sums) : !(pass.last || integers)) return;
  if (!integers || pass.first) {
    return plan_.packing->finish(block.sums, block.row_stride, finish_, result, bias);
  }
  Finish adding = finish_;
  if (!adding.epilogue.scaled) adding.alpha.integer = 1;
  adding.epilogue.scaled = adding.epilogue.reads_c = true;
  adding.beta.integer = 1;
  plan_.packing->finish(block.sums, block.row_stride, adding, result, {});
}

void Nest::load_resumed(const Region& resumed, const Block& block) const {
  const int size = parts_ * lane_size_;
  for (int64_t row = 0; row < resumed.rows; ++row) {
    for (int64_t column = 0; column < resumed.columns; ++column) {
      std::memmove(block.sums + row * block.row_stride + column * parts_ * block.column_stride,
                   resumed.data + row * resumed.row_stride + column * resumed.column_stride, size);
    }
  }
}

Lookahead Nest::b_after(const Region& b, const Pass& pass, int64_t column) const {
  int64_t k = pass.k;
  column += schedule_.block_columns;
  if (column >= b.columns) column = 0, k += pass.depth;
  if (!schedule_.packs_b || k == b.rows) return {};
  return lookahead_over(region(b, k, std::min(schedule_.block_depth, b.rows - k), column,
                               std::min(schedule_.block_columns, b.columns - column)));
}

void Nest::multiply_block(const Task& task, Pass& pass, int64_t column) {
  const int64_t all_columns = std::min(schedule_.block_columns, task.c.columns - column);
  bool b_passed_review = true;
  Block block;
  block.b = b_block(task, pass, column, all_columns, b_passed_review);
  block.steps = pass.steps;
  const bool resumes = pass.first ? task.resumed.data != nullptr : direct_ || layout_.keeps_sums;
  block.start = !resumes ? Start::zero : plan_.problem.reproducible ? Start::resume : Start::add;
  const bool is_strided = !task.b_codes.coding && !task.b_tensor.modes;
  Lookahead next_b = is_strided ? b_after(task.b, pass, column) : Lookahead{};
  for (int64_t row = 0; row < task.c.rows; row += schedule_.strip_rows) {
    const int64_t rows = std::min(schedule_.strip_rows, task.c.rows - row);
    const int64_t columns =
        task.on_diagonal ? std::min(all_columns, row + rows - column) : all_columns;
    if (columns <= 0) continue;
    const Region result = region(task.c, row, rows, column, columns);
    block.a = a_strip(task, pass, row, column == 0);
    block.rows = rows, block.columns = columns * parts_;
    if (task.c.rows - (row + rows) < kRowsThatFetchB) block.next_b = &next_b;
    if (direct_) {
      block.sums = result.data, block.row_stride = result.row_stride;
      block.column_stride = parts_ == 1 ? result.column_stride : lane_size_;
    } else {
      block.sums = scratch_.data() + layout_.sums_offset;
      block.row_stride = layout_.sums_stride, block.column_stride = lane_size_;
      if (layout_.keeps_sums) block.sums += row * block.row_stride + column * parts_ * lane_size_;
    }
    if (pass.first && resumes)
      load_resumed(region(task.resumed, row, rows, column, columns), block);
    (pass.a_passed_review && b_passed_review ? kernel_.multiply : kernel_.fallback)(block);
    finish_strip(block, pass, result, moved(task.bias, row, column));

    unchecked_steps_ += rows * columns * (pass.steps + 1);
    if (unchecked_steps_ > kStepsBetweenChecks) check_interrupt(), unchecked_steps_ = 0;
  }
}

void Nest::run(const Task& task) {
  const int64_t depth = task.a.columns;
  // An empty K still takes one pass, which stores the zeros.
  for (int64_t k = 0; k == 0 || k < depth; k += schedule_.block_depth) {
    Pass pass{k, std::min(schedule_.block_depth, depth - k), 0, k == 0, false, true};
    pass.steps = steps_for(pass.depth);
    pass.last = k + pass.depth == depth;
    for (int64_t column = 0; column < task.c.columns; column += schedule_.block_columns) {
      multiply_block(task, pass, column);
    }
  }
}

}  // namespace tilewise::gemm
