#include "python/bindings.h"

#include <utility>

#include "gemm/plan.h"
#include "gemm/vector.h"
#include "ladder/ladder.h"

namespace tilewise {
namespace {

using namespace gemm;

Matrix read_matrix(nb::handle matrix) {
  return {read_encoding(matrix.attr("encoding")), field<int64_t>(matrix, "row_stride"),
          field<int64_t>(matrix, "column_stride")};
}

Problem read_problem(nb::handle problem) {
  std::vector<BatchAxis> batch;
  for (nb::handle axis : problem.attr("batch")) {
    const auto stride = [&](int array) { return nb::cast<int64_t>(axis.attr("strides")[array]); };
    batch.push_back({field<int64_t>(axis, "size"), stride(0), stride(1), stride(2)});
  }
  const nb::object earlier = problem.attr("earlier");
  return {field<int64_t>(problem, "m"),
          field<int64_t>(problem, "n"),
          field<int64_t>(problem, "k"),
          batch,
          read_matrix(problem.attr("a")),
          read_matrix(problem.attr("b")),
          read_matrix(problem.attr("c")),
          read_type(problem.attr("accumulator")),
          problem.attr("precision").equal(nb::str("reproducible")),
          field<bool>(problem, "scaled"),
          field<bool>(problem, "reads_c"),
          earlier.is_none() ? Matrix{} : read_matrix(earlier),
          field<bool>(problem.attr("c"), "tabled")};
}

Isa read_isa(nb::handle name) { return parse_isa(nb::cast<const char*>(name)); }

char* read_pointer(nb::handle address) {
  return reinterpret_cast<char*>(nb::cast<uintptr_t>(address));
}

Schedule read_schedule(nb::handle schedule) {
  const auto flag = [&](const char* name) { return field<bool>(schedule, name); };
  const auto size = [&](const char* name) { return field<int64_t>(schedule, name); };
  return {flag("packs_a"),       flag("packs_b"),
          flag("direct"),        flag("symmetric"),
          flag("stacked"),       size("task_items"),
          size("task_rows"),     size("task_columns"),
          size("task_depth"),    size("block_depth"),
          size("block_columns"), size("strip_rows"),
          size("pack_rows"),     field<int>(schedule, "threads")};
}

Kernel read_kernel(nb::handle kernel) {
  return find_kernel(read_isa(kernel.attr("isa")), field<const char*>(kernel, "name"),
                     field<bool>(kernel, "dot") ? Form::dot : Form::outer);
}

Plan read_plan(nb::handle problem, nb::handle kernel, nb::handle schedule, nb::handle isa) {
  return {read_problem(problem), read_schedule(schedule), read_kernel(kernel),
          &movers_of(read_isa(isa))};
}

VectorPlan read_vector_plan(nb::handle problem, nb::handle schedule, nb::handle isa) {
  const auto size = [&](const char* name) { return field<int64_t>(schedule, name); };
  const Form form = field<bool>(schedule, "dot") ? Form::dot : Form::outer;
  const Type element = read_type(schedule.attr("element"));
  return {
      read_problem(problem),
      {form, element, field<bool>(schedule, "packs_vector"), field<bool>(schedule, "packs_matrix"),
       size("task_items"), size("task_columns"), size("task_depth"), size("block_columns"),
       size("block_depth"), field<int>(schedule, "threads")},
      vector_kernel(read_isa(isa), element, form),
      &movers_of(read_isa(isa))};
}

ladder::Plan read_ladder_plan(nb::handle problem, nb::handle schedule, nb::handle isa) {
  return {read_problem(problem), ladder::Loop(field<int>(schedule, "loop")),
          field<int64_t>(schedule, "tile_size"), read_isa(isa), field<int>(schedule, "threads")};
}

template <class AnyPlan>
class Runner {
 public:
  Runner(AnyPlan plan, nb::handle schedule)
      : plan_(std::move(plan)),
        swapped_(field<bool>(schedule, "swapped")),
        brief_(field<bool>(schedule, "brief")) {}

  void run(nb::handle pointers, nb::handle scalars, nb::handle /*resources*/) const {
    const auto pointer = [&](int index) {
      return read_pointer(nb::steal(PySequence_GetItem(pointers.ptr(), index)));
    };
    Arguments arguments{pointer(0), pointer(1), pointer(2), {}, {}};
    if (swapped_) std::swap(arguments.a, arguments.b);
    if (nb::len(pointers) > 3) arguments.earlier = pointer(3);
    if (plan_.problem.scaled) {
      arguments.alpha = read_scalar(scalars[0]);
      arguments.beta = read_scalar(scalars[1]);
    }
    if (brief_) return multiply(plan_, arguments);
    without_gil([&] { multiply(plan_, arguments); });
  }

 private:
  AnyPlan plan_;
  bool swapped_, brief_;
};

struct Multiplier : Runner<Plan> {
  Multiplier(nb::handle problem, nb::handle kernel, nb::handle schedule, nb::handle isa)
      : Runner(read_plan(problem, kernel, schedule, isa), schedule) {}
};

struct VectorMultiplier : Runner<VectorPlan> {
  VectorMultiplier(nb::handle problem, nb::handle schedule, nb::handle isa)
      : Runner(read_vector_plan(problem, schedule, isa), schedule) {}
};

struct LadderMultiplier : Runner<ladder::Plan> {
  LadderMultiplier(nb::handle problem, nb::handle schedule, nb::handle isa)
      : Runner(read_ladder_plan(problem, schedule, isa), schedule) {}
};

nb::list list_kernels(nb::handle isa) {
  nb::list records;
  for (const Kernel& kernel : kernels_of(read_isa(isa))) {
    records.append(nb::make_tuple(kernel.name, kernel.form == Form::dot, int(kernel.element),
                                  kernel.group, int(kernel.lane), kernel.rows, kernel.columns,
                                  kernel.lanes, kernel.padded));
  }
  return records;
}

nb::tuple integer_range(nb::handle address, nb::handle encoding, nb::handle axes, nb::handle isa,
                        int threads) {
  std::vector<Loop> loops;
  for (nb::handle axis : axes) {
    loops.push_back({field<int64_t>(axis, "size"), nb::cast<int64_t>(axis.attr("strides")[0])});
  }
  const Movers& movers = movers_of(read_isa(isa));
  const Encoding stored = read_encoding(encoding);
  char* data = read_pointer(address);
  Range range;
  without_gil([&] { range = find_range(movers, stored, data, loops, threads); });
  return nb::make_tuple(range.least, range.greatest);
}

}  // namespace

void bind_products(nb::module_& module) {
  nb::class_<Multiplier>(module, "Multiplier")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle>())
      .def("run", &Multiplier::run);
  nb::class_<VectorMultiplier>(module, "VectorMultiplier")
      .def(nb::init<nb::handle, nb::handle, nb::handle>())
      .def("run", &VectorMultiplier::run);
  nb::class_<LadderMultiplier>(module, "LadderMultiplier")
      .def(nb::init<nb::handle, nb::handle, nb::handle>())
      .def("run", &LadderMultiplier::run);
  module.def("product_kernels", list_kernels);
  module.def("integer_range", integer_range);
}

}  // namespace tilewise
