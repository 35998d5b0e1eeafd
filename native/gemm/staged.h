// Products that run an ordinary one between two passes of their own:
//
//   for each panel of the operands
//     write its planes
//     for each tile of the result     multiply the planes, and turn those sums into results
#pragma once

#include <algorithm>

#include "core/parallel.h"
#include "gemm/nest.h"

namespace tilewise::gemm {

struct StagedPlan {
  Problem problem;
  // One tile of one plane. Its matrices have the types and the strides of planes and of sums.
  Plan tile;
  int64_t panel_rows, panel_columns, panel_depth;
  int64_t task_items;  // Unless it is zero, each thread takes whole products of the batch.
  int threads;
};

// core/residues.py explains it.
struct Basis {
  struct Modulus {
    int64_t value, inverse;
    uint64_t weight;
  };

  uint64_t modulus, total_weight;
  std::vector<Modulus> moduli;
};

// A product modulo q whose entries are used too seldom to repay their planes.
struct WideSumsPlan {
  Problem problem;
  const Packing* packing;
  uint64_t modulus;
  int threads;
};

struct StagedKernels {
  void (*modular)(const StagedPlan&, const Basis&, const Arguments&);
  void (*wide_sums)(const WideSumsPlan&, const Arguments&);
  void (*exact)(const StagedPlan&, const Arguments&);
};

StagedKernels staged_kernels(Isa isa);

inline namespace TILEWISE_ISA {

// A Stage has the memory for one panel. Its `prepare` writes the planes of a part of an operand,
// and its `multiply` does a tile. Both are told where in the panel that part starts.
template <class Stage>
class StagedRun {
 public:
  StagedRun(const StagedPlan& plan, const Arguments& arguments)
      : plan_(plan), problem_(plan.problem), arguments_(arguments) {}

  template <class... Settings>
  void run(const Settings&... settings) const {
    int64_t items = 1;
    for (const BatchAxis& axis : problem_.batch) items *= axis.size;
    const auto run_items = [&](int64_t first, int64_t count) {
      const Stage stage(plan_, settings...);
      for (int64_t item = first; item < std::min(first + count, items); ++item) {
        run_item(stage, whole_item(problem_, arguments_, item));
      }
    };
    // Shared products form one task, as a panel's own loops may be too short to see an interrupt.
    const int64_t step = plan_.task_items ? plan_.task_items : items;
    parallel_for(plan_.threads, ceil_div(items, step),
                 [&](int64_t task) { run_items(task * step, step); });
  }

 private:
  static constexpr int64_t kElementsInTask = 1 << 15, kFewestLines = 16;

  template <class Visit>
  void share_out(int64_t count, const Visit& visit) const {
    if (!plan_.task_items) return parallel_for(plan_.threads, count, visit);
    for (int64_t index = 0; index < count; ++index) visit(index);
  }

  // The rows of `lines` are those of the planes.
  void prepare(const Stage& stage, bool is_b, const Region& operand) const {
    const Matrix& plane = is_b ? plan_.tile.problem.b : plan_.tile.problem.a;
    const bool by_rows = plane.column_stride == size_of(plane.encoding.type);
    const Region lines = by_rows ? operand : transposed(operand);
    if (lines.columns == 0) return;
    const int64_t step = std::max(kElementsInTask / lines.columns, kFewestLines);
    share_out(ceil_div(lines.rows, step), [&](int64_t task) {
      const int64_t first = task * step, count = std::min(step, lines.rows - first);
      stage.prepare(is_b, region(lines, first, count, 0, lines.columns), first);
    });
  }

  void multiply(const Stage& stage, const Task& panel) const {
    const int64_t rows = plan_.tile.schedule.task_rows, columns = plan_.tile.schedule.task_columns;
    const int64_t across = ceil_div(panel.c.columns, columns);
    share_out(ceil_div(panel.c.rows, rows) * across, [&](int64_t task) {
      const int64_t row = task / across * rows, column = task % across * columns;
      stage.multiply(part_of(panel, row, std::min(rows, panel.c.rows - row), column,
                             std::min(columns, panel.c.columns - column), 0, panel.a.columns),
                     row, column);
    });
  }

  void run_item(const Stage& stage, Task whole) const {
    const int64_t m = problem_.m, n = problem_.n, k = problem_.k;
    for (int64_t term = 0; term == 0 || term < k; term += plan_.panel_depth) {
      if (term > 0 || problem_.epilogue.reads_c) whole.bias = whole.c;
      for (int64_t column = 0; column < n; column += plan_.panel_columns) {
        for (int64_t row = 0; row < m; row += plan_.panel_rows) {
          const Task panel = part_of(whole, row, std::min(plan_.panel_rows, m - row), column,
                                     std::min(plan_.panel_columns, n - column), term,
                                     std::min(plan_.panel_depth, k - term));
          if (row == 0) prepare(stage, true, panel.b);
          if (column == 0 || m > plan_.panel_rows) prepare(stage, false, panel.a);
          multiply(stage, panel);
          check_interrupt();
        }
      }
    }
  }

  const StagedPlan& plan_;
  const Problem& problem_;
  const Arguments& arguments_;
};

// The planes of one operand's panel.
class Planes {
 public:
  Planes(const StagedPlan& plan, bool is_b)
      : matrix_(is_b ? plan.tile.problem.b : plan.tile.problem.a),
        pitch_(std::max(matrix_.row_stride, matrix_.column_stride)) {
    const int64_t rows = is_b ? plan.panel_depth : plan.panel_rows;
    const int64_t columns = is_b ? plan.panel_columns : plan.panel_depth;
    size_ = pitch_ * (pitch_ == matrix_.row_stride ? rows : columns);
  }

  int64_t size() const { return size_; }  // Of one.
  int64_t pitch() const { return pitch_; }
  void place(char* data) { matrix_.data = data; }

  Matrix operator[](int64_t plane) const {
    Matrix one = matrix_;
    one.data += plane * size_;
    return one;
  }

  char* line(int64_t plane, int64_t index) const { return (*this)[plane].data + index * pitch_; }

 private:
  Matrix matrix_;
  int64_t pitch_, size_;
};

// Multiplies planes for the tiles of one thread.
class TileProduct {
 public:
  explicit TileProduct(const Plan& plan)
      : sums_(plan.problem.c), nest_(plan, finish_for(plan, {}), plan.schedule.direct) {}

  void run(const Matrix& a, const Matrix& b, const Task& tile, int64_t row, int64_t column,
           char* sums) {
    const int64_t rows = tile.c.rows, columns = tile.c.columns, depth = tile.a.columns;
    sums_.data = sums;
    nest_.run({region(a, row, rows, 0, depth), region(b, 0, depth, column, columns),
               region(sums_, 0, rows, 0, columns), false});
  }

 private:
  Matrix sums_;
  Nest nest_;
};

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
