// What the files that face Python share.
#pragma once

#include <nanobind/nanobind.h>

#include "executor/executor.h"

namespace tilewise::python {

namespace nb = nanobind;
using namespace executor;

// The one of this process. Its lock is only ever taken with the GIL, so a fork never inherits it.
Executor& the_executor();

// Lets Python's signal handlers run during long work.
void install_interrupt_poll();

void run_without_gil(void (*work)(const void*), const void* context);

// Runs `work` while other Python threads run. An interrupt comes out as the exception that the
// signal's handler raised.
template <class Work>
void without_gil(const Work& work) {
  run_without_gil([](const void* context) { (*static_cast<const Work*>(context))(); }, &work);
}

// Sets Python's error from the exception that is being handled.
void raise_in_python() noexcept;

// For functions that Python calls directly. `body` returns an nb::object.
template <class Body>
PyObject* guarded(const Body& body) noexcept {
  try {
    return body().release().ptr();
  } catch (...) {
    raise_in_python();
    return nullptr;
  }
}

// Takes a new reference from Python's C interface, or the error in its place.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

inline bool is_truthy(nb::handle value) {
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) throw nb::python_error();
  return truth;
}

// These never end, as the interpreter may have by then.
inline nb::handle interned(const char* text) { return PyUnicode_InternFromString(text); }
inline nb::handle imported(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

template <class T>
T field(nb::handle record, const char* name) {
  return nb::cast<T>(record.attr(name));
}

// To and from the classes of core/. In values.cpp.

int64_t read_integer(nb::handle value);
char* read_address(nb::handle value);
Type read_type(nb::handle dtype);
Scalar read_scalar(nb::handle value);
void read_view(nb::handle view, Array& array);

nb::handle python_type(Type type);
nb::object python_shape(const std::vector<int64_t>& shape);
// An instance of a NamedTuple's class, made without running any Python.
nb::object tuple_of_class(nb::handle type, nb::handle items);
nb::object python_layout(const Array& array, nb::handle shape, nb::handle strides);
nb::object python_view(const Array& array, nb::handle shape, nb::handle strides, nb::handle owner);

void bind_symbols(nb::module_& module);
void bind_subroutines(nb::module_& module);
void bind_routines(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_contractions(nb::module_& module);
void bind_blas(nb::module_& module);
void bind_numpy(nb::module_& module);
void bind_torch(nb::module_& module);
void bind_gpu(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_copies(nb::module_& module);

}  // namespace tilewise::python
