#include <omp.h>

#include "python/bindings.h"

namespace tilewise {

Type read_type(nb::handle dtype) { return Type(nb::cast<int>(dtype.attr("code"))); }

Encoding read_encoding(nb::handle encoding) {
  const auto flag = [&](const char* name) { return nb::cast<bool>(encoding.attr(name)); };
  return {read_type(encoding.attr("dtype")), flag("swapped"), flag("conjugated"), flag("negated")};
}

Scalar read_scalar(nb::handle value) {
  if (!PyComplex_Check(value.ptr())) return {nb::cast<uint64_t>(value)};
  return {0, {PyComplex_RealAsDouble(value.ptr()), PyComplex_ImagAsDouble(value.ptr())}};
}

namespace {

// The start of an ndarray, which NumPy's binary interface fixes. Its headers are not needed for it.
struct ArrayHead {
  PyObject base;
  char* data;
};

PyTypeObject* ndarray_type;

uintptr_t array_address(nb::handle array) {
  if (!PyObject_TypeCheck(array.ptr(), ndarray_type)) throw nb::type_error("expected an ndarray");
  return reinterpret_cast<uintptr_t>(reinterpret_cast<ArrayHead*>(array.ptr())->data);
}

nb::list isa_names() {
  nb::list names;
  for (Isa isa : available_isas()) names.append(isa_name(isa));
  return names;
}

}  // namespace
}  // namespace tilewise

NB_MODULE(_native, module) {
  using namespace tilewise;
  // Plans live in caches until the process ends.
  nb::set_leak_warnings(false);
  nb::object ndarray = nb::module_::import_("numpy").attr("ndarray");
  ndarray_type = reinterpret_cast<PyTypeObject*>(ndarray.release().ptr());
  install_interrupt_poll();

  module.def("array_address", array_address);
  module.def("available_isas", isa_names);
  module.def("openmp_thread_limit", [] { return omp_get_max_threads(); });
  module.def("usable_processors", [] { return omp_get_num_procs(); });
  bind_products(module);
  bind_reductions(module);
  bind_copies(module);
}
