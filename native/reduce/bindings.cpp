#include "python/bindings.h"

#include "reduce/plan.h"

namespace tilewise {
namespace {

using namespace reduce;

struct Kernels {
  decltype(&reduce::portable::reduce_in_lanes) reduce_in_lanes, reduce_exactly;
  decltype(&reduce::portable::update) update;
};

#define TILEWISE_KERNELS_OF(isa) \
  Kernels { reduce::isa::reduce_in_lanes, reduce::isa::reduce_exactly, reduce::isa::update }

Kernels find_kernels(const char* name) {
  [[maybe_unused]] const Isa isa = parse_isa(name);
#ifdef __x86_64__
  if (isa == Isa::avx512) return TILEWISE_KERNELS_OF(avx512);
  if (isa == Isa::avx2) return TILEWISE_KERNELS_OF(avx2);
#endif
  return TILEWISE_KERNELS_OF(portable);
}

Place read_place(nb::handle place) {
  const auto at = [&](int index) { return nb::cast<int64_t>(place[index]); };
  return {at(0), at(1), at(2), at(3), at(4), at(5)};
}

Loop read_loop(nb::handle loop) {
  return {field<int64_t>(loop, "size"), read_place(loop.attr("strides"))};
}

std::vector<Loop> read_loops(nb::handle loops) {
  std::vector<Loop> result;
  for (nb::handle loop : loops) result.push_back(read_loop(loop));
  return result;
}

Side read_side(nb::handle side) {
  return {read_loop(side.attr("axis")), field<int64_t>(side, "piece")};
}

Operand read_operand(nb::handle source) {
  return {read_encoding(source.attr("encoding")), field<int64_t>(source, "lane_stride"),
          field<bool>(source, "aligned")};
}

// The last pointer is the result's, and the one before it y's, or x's again.
Arrays read_arrays(nb::handle pointers) {
  const auto at = [&](size_t i) {
    return reinterpret_cast<char*>(nb::cast<uintptr_t>(pointers[i]));
  };
  const size_t last = nb::len(pointers) - 1;
  return {at(0), at(last - 1), at(last)};
}

class Reducer {
 public:
  Reducer(nb::handle problem, nb::handle tiling, const char* isa)
      : plan_{Term(field<int>(problem.attr("term"), "value")),
              Method(field<int>(problem.attr("method"), "value")),
              field<bool>(problem, "root"),
              field<bool>(problem, "partial"),
              field<bool>(problem, "merges"),
              field<int>(problem, "parts"),
              read_operand(tiling.attr("x")),
              read_operand(tiling.attr("y")),
              read_type(problem.attr("result")),
              read_place(tiling.attr("start")),
              read_side(tiling.attr("groups")),
              read_side(tiling.attr("fold")),
              read_side(tiling.attr("columns")),
              read_loops(tiling.attr("tiles")),
              read_loops(tiling.attr("rows")),
              field<int64_t>(tiling, "tiles_per_task"),
              field<int64_t>(tiling, "rows_per_slice"),
              field<bool>(tiling, "by_group")},
        kernels_(find_kernels(isa)) {}

  void run(nb::handle pointers, int threads) const {
    const Arrays arrays = read_arrays(pointers);
    const auto reduce =
        plan_.method == Method::exact ? kernels_.reduce_exactly : kernels_.reduce_in_lanes;
    without_gil([&] { reduce(plan_, arrays, threads); });
  }

 private:
  Plan plan_;
  Kernels kernels_;
};

class Updater {
 public:
  Updater(nb::handle problem, nb::handle runs, const char* isa)
      : plan_{read_operand(runs.attr("x")),           read_operand(runs.attr("y")),
              read_type(problem.attr("accumulator")), read_side(runs.attr("columns")),
              read_loops(runs.attr("tiles")),         field<int64_t>(runs, "tiles_per_task")},
        kernels_(find_kernels(isa)) {}

  void run(nb::handle pointers, nb::handle scalar, int threads) const {
    const Arrays arrays = read_arrays(pointers);
    const Scalar alpha = read_scalar(scalar);
    without_gil([&] { kernels_.update(plan_, arrays, alpha, threads); });
  }

 private:
  UpdatePlan plan_;
  Kernels kernels_;
};

}  // namespace

void bind_reductions(nb::module_& module) {
  nb::class_<Reducer>(module, "Reducer")
      .def(nb::init<nb::handle, nb::handle, const char*>())
      .def("run", &Reducer::run);
  nb::class_<Updater>(module, "Updater")
      .def(nb::init<nb::handle, nb::handle, const char*>())
      .def("run", &Updater::run);
}

}  // namespace tilewise
