// Cuts a product into tasks that share nothing, so that threads never wait for each other:
// some items of the batch × a rectangle of the result × a part of K.
#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/load.h"
#include "core/parallel.h"
#include "gemm/nest.h"

namespace tilewise::gemm {
namespace {

template <class T>
void add_run(const char* source, char* target, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += sizeof(T)) {
    const T x = load<T>(source + at), y = load<T>(target + at);
    store<T>(target + at, sizeof(T) == 1 ? T(x || y) : x + y);
  }
}

auto adder(Type accumulator) {
  if (accumulator == Type::boolean) return add_run<uint8_t>;
  if (accumulator == Type::uint32) return add_run<uint32_t>;
  if (accumulator == Type::uint64) return add_run<uint64_t>;
  const bool single = accumulator == Type::float32 || accumulator == Type::complex64;
  return single ? add_run<float> : add_run<double>;
}

class Multiplication {
 public:
  Multiplication(const Plan& plan, const Arguments& arguments)
      : plan_(plan),
        problem_(plan.problem),
        schedule_(plan.schedule),
        arguments_(arguments),
        finish_(finish_for(plan, arguments)),
        row_blocks_(ceil_div(problem_.m, schedule_.task_rows)),
        column_blocks_(ceil_div(problem_.n, schedule_.task_columns)),
        depth_parts_(std::max<int64_t>(1, ceil_div(problem_.k, schedule_.task_depth))) {
    for (const BatchAxis& axis : problem_.batch) items_ *= axis.size;
  }

  void run() {
    const int64_t groups = ceil_div(items_, schedule_.task_items);
    if (schedule_.stacked) {
      return parallel_for(schedule_.threads, groups, [&](int64_t group) { run_stacked(group); });
    }
    const int64_t blocks =
        schedule_.symmetric ? row_blocks_ * (row_blocks_ + 1) / 2 : row_blocks_ * column_blocks_;
    if (schedule_.threads > 1 && blocks > 1) touch_result();
    std::unique_ptr<char[]> partials;
    if (depth_parts_ > 1)
      partials.reset(partials_ = new char[items_ * depth_parts_ * partial_bytes()]);
    parallel_for(schedule_.threads, groups * blocks * depth_parts_, [&](int64_t index) {
      const int64_t rest = index / depth_parts_;
      run_blocked(rest / blocks, rest % blocks, index % depth_parts_);
    });
    if (partials_) merge_all();
  }

 private:
  struct Corner {
    int64_t row, column;
  };

  // The blocks on a diagonal are half the work, so they come last and fill the gaps.
  Corner corner(int64_t block) const {
    if (!schedule_.symmetric) {
      return {block / column_blocks_ * schedule_.task_rows,
              block % column_blocks_ * schedule_.task_columns};
    }
    int64_t row = 1;
    while (row < row_blocks_ && block >= row) block -= row++;
    return {(row < row_blocks_ ? row : block) * schedule_.task_rows, block * schedule_.task_rows};
  }

  // Threads that fault in the same fresh huge page each clear one, and all but one in vain. Tasks
  // that lie side by side would do so all the time, so first each page gets a single visitor.
  void touch_result() const {
    constexpr int64_t kHugePage = 2 << 20;
    const Matrix& c = problem_.c;
    const bool by_rows = std::abs(c.row_stride) >= std::abs(c.column_stride);
    const int64_t stride = by_rows ? c.row_stride : c.column_stride;
    const int64_t pages = (by_rows ? problem_.m : problem_.n) * std::abs(stride) / kHugePage;
    if (pages < 2 || std::abs(stride) > kHugePage) return;
    parallel_for(schedule_.threads, items_ * pages, [&](int64_t index) {
      const int64_t line = ceil_div(index % pages * kHugePage, std::abs(stride));
      volatile char* element =
          whole_item(problem_, arguments_, index / pages).c.data + line * stride;
      __atomic_fetch_add(element, 0, __ATOMIC_RELAXED);  // A write that changes nothing.
    });
  }

  int64_t end_of(int64_t group) const {
    return std::min(items_, (group + 1) * schedule_.task_items);
  }

  void run_stacked(int64_t group) const {
    const BatchAxis& axis = problem_.batch.back();
    for (int64_t item = group * schedule_.task_items, count; item < end_of(group); item += count) {
      count = std::min(end_of(group) - item, axis.size - item % axis.size);
      multiply_stacked(plan_, finish_, whole_item(problem_, arguments_, item), axis, count);
    }
  }

  void run_blocked(int64_t group, int64_t block, int64_t part) const {
    const auto [row, column] = corner(block);
    const int64_t k = part * schedule_.task_depth;
    const int64_t rows = std::min(schedule_.task_rows, problem_.m - row);
    const int64_t columns = std::min(schedule_.task_columns, problem_.n - column);
    const int64_t depth = std::min(schedule_.task_depth, problem_.k - k);

    if (plan_.weights.columns) {
      for (int64_t item = group * schedule_.task_items; item < end_of(group); ++item) {
        const Task whole = whole_item(problem_, arguments_, item);
        multiply_panels(plan_, finish_, part_of(whole, row, rows, column, columns, k, depth));
      }
      return;
    }
    Finish finish = finish_;
    if (partials_) finish.epilogue = {};
    Nest nest(plan_, finish, partials_ ? kind(finish.accumulator) >= Kind::real : schedule_.direct);
    for (int64_t item = group * schedule_.task_items; item < end_of(group); ++item) {
      const Task whole = whole_item(problem_, arguments_, item);
      const Matrix result = partials_ ? partial(item, part) : Matrix(whole.c);
      Task task = part_of(whole, row, rows, column, columns, k, depth);
      task.on_diagonal = schedule_.symmetric && row == column;
      if (partials_) task.c = region(result, row, rows, column, columns), task.bias = {};
      if (arguments_.resumed && part == 0) {
        task.resumed = problem_.resumed;
        task.resumed.data = arguments_.resumed;
        task.resumed = region(task.resumed, row, rows, column, columns);
      }
      nest.run(task);
      if (!schedule_.symmetric) continue;
      if (task.on_diagonal) {
        mirror_triangle(task.c);
      } else {
        plan_.packing->mirror(task.c, region(result, column, columns, row, rows).data);
      }
    }
  }

  // Copies what is below the diagonal of a square to above it.
  void mirror_triangle(const Region& square) const {
    if (square.rows < 2) return;
    const int64_t half = square.rows > 16 ? square.rows / 16 * 8 : square.rows / 2;
    const int64_t rest = square.rows - half;
    plan_.packing->mirror(region(square, half, rest, 0, half),
                          region(square, 0, half, half, rest).data);
    mirror_triangle(region(square, 0, half, 0, half));
    mirror_triangle(region(square, half, rest, half, rest));
  }

  int64_t partial_bytes() const {
    return round_up(problem_.m * problem_.n * size_of(problem_.accumulator), 128);
  }

  Matrix partial(int64_t item, int64_t part) const {
    const int64_t size = size_of(problem_.accumulator);
    return {{problem_.accumulator},
            problem_.n * size,
            size,
            partials_ + (item * depth_parts_ + part) * partial_bytes()};
  }

  void merge_all() const {
    constexpr int64_t kBytesInTask = 64 << 10;
    const int64_t row_bytes = partial(0, 0).row_stride;
    const int64_t rows = ceil_div(kBytesInTask, depth_parts_ * row_bytes);
    const int64_t bands = ceil_div(problem_.m, rows);
    parallel_for(schedule_.threads, items_ * bands, [&](int64_t index) {
      const int64_t item = index / bands, row = index % bands * rows;
      const Task whole = whole_item(problem_, arguments_, item);
      const Region result = region(whole.c, row, std::min(rows, problem_.m - row), 0, problem_.n);
      char* sums = partial(item, 0).data + row * row_bytes;
      for (int64_t part = 1; part < depth_parts_; ++part) {
        adder(problem_.accumulator)(sums + part * partial_bytes(), sums, result.rows * row_bytes);
      }
      Finish finish = finish_;
      finish.sums = problem_.accumulator;
      plan_.packing->finish(sums, row_bytes, finish, result, moved(whole.bias, row, 0));
    });
  }

  const Plan& plan_;
  const Problem& problem_;
  const Schedule& schedule_;
  const Arguments arguments_;
  const Finish finish_;
  const int64_t row_blocks_, column_blocks_, depth_parts_;
  int64_t items_ = 1;
  char* partials_ = nullptr;  // The sums of each item and part of K, if there are several parts.
};

}  // namespace

Task whole_item(const Problem& problem, const Arguments& arguments, int64_t index) {
  Task task{{problem.a, problem.m, problem.k},
            {problem.b, problem.k, problem.n},
            {problem.c, problem.m, problem.n},
            false};
  task.a.data = arguments.a, task.b.data = arguments.b, task.c.data = arguments.c;
  if (problem.bias) task.bias = *problem.bias, task.bias.data = arguments.bias;
  for (auto axis = problem.batch.rbegin(); index > 0; index /= axis->size, ++axis) {
    const int64_t position = index % axis->size;
    task.a.data += position * axis->a_stride;
    task.b.data += position * axis->b_stride;
    task.c.data += position * axis->c_stride;
    task.bias.data += position * axis->bias_stride;
  }
  if (problem.tabled) {
    task.c.data = load<char*>(task.c.data);
    if (problem.k) task.a.data = load<char*>(task.a.data), task.b.data = load<char*>(task.b.data);
  }
  if (problem.a_modes) task.a_tensor = {&*problem.a_modes, task.a.data};
  if (problem.b_modes) task.b_tensor = {&*problem.b_modes, task.b.data};
  if (problem.a_coding) {
    task.a_codes =
        codes_at(*problem.a_coding, arguments.a, arguments.a_scales, task.a.data - arguments.a);
  }
  if (problem.b_coding) {
    task.b_codes =
        codes_at(*problem.b_coding, arguments.b, arguments.b_scales, task.b.data - arguments.b);
  }
  return task;
}

Finish finish_for(const Plan& plan, const Arguments& arguments) {
  const Problem& problem = plan.problem;
  const bool complex = kind(problem.accumulator) == Kind::complex;
  return {complex ? problem.accumulator : plan.kernel.lane,
          problem.accumulator,
          problem.reproducible,
          problem.epilogue,
          arguments.alpha,
          arguments.beta};
}

void multiply(const Plan& plan, const Arguments& arguments) {
  Multiplication(plan, arguments).run();
}

}  // namespace tilewise::gemm
