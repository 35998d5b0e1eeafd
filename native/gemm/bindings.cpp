#include "python/bindings.h"

#include "gemm/problem.h"

namespace tilewise {
namespace {

using namespace gemm;

template <class T>
T field(nb::handle record, const char* name) {
  return nb::cast<T>(record.attr(name));
}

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
          field<bool>(problem, "reads_c")};
}

Scalar read_scalar(nb::handle value) {
  if (!PyComplex_Check(value.ptr())) return {nb::cast<uint64_t>(value)};
  return {0, {PyComplex_RealAsDouble(value.ptr()), PyComplex_ImagAsDouble(value.ptr())}};
}

void multiply(nb::handle description, nb::handle pointers, nb::handle scalars) {
  const Problem problem = read_problem(description);
  const auto pointer = [&](int i) {
    return reinterpret_cast<char*>(nb::cast<uintptr_t>(pointers[i]));
  };
  Arguments arguments{pointer(0), pointer(1), pointer(2), {}, {}};
  if (problem.scaled) {
    arguments.alpha = read_scalar(scalars[0]);
    arguments.beta = read_scalar(scalars[1]);
  }
  without_gil([&] { multiply_by_reference(problem, arguments); });
}

}  // namespace

void bind_products(nb::module_& module) { module.def("multiply", multiply); }

}  // namespace tilewise
