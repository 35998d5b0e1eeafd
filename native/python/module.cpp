// The extension `tilewise.core._native`. core/_native.pyi says what each of its names is for.
#include "core/parallel.h"
#include "core/room.h"
#include "core/threads.h"
#include "executor/runtime.h"
#include "gemm/kernel.h"
#include "python/bindings.h"

namespace tilewise::python {

Executor& the_executor() {
  // Never destroyed, as a daemon thread may still run a job while the process ends.
  static Executor& executor = *new Executor;
  return executor;
}

void raise_in_python() noexcept {
  const auto raise_ours = [](const char* name, const char* message) {
    const nb::object errors = nb::steal(PyImport_ImportModule("tilewise.core.errors"));
    if (!errors) return;
    const nb::object type = nb::steal(PyObject_GetAttrString(errors.ptr(), name));
    if (type) PyErr_SetString(type.ptr(), message);
  };
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const DeviceError& error) {
    raise_ours("DeviceError", error.what());
  } catch (const ResultsOverlap& error) {
    raise_ours("OverlapError", error.what());
  } catch (const DeviceMemoryError& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  } catch (const std::bad_alloc& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  } catch (const std::invalid_argument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const std::overflow_error& error) {
    PyErr_SetString(PyExc_OverflowError, error.what());
  } catch (const nb::builtin_exception& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

namespace {

void translate(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const DeviceError&) {
    raise_in_python();
  } catch (const DeviceMemoryError&) {
    raise_in_python();
  } catch (const ResultsOverlap&) {
    raise_in_python();
  }
}

nb::dict isa_codes() {
  nb::dict codes;
  for (Isa isa : available_isas()) codes[isa_name(isa)] = int(isa);
  return codes;
}

nb::list list_kernels(const char* isa) {
  nb::list records;
  for (const gemm::Kernel& kernel : gemm::kernels_of(parse_isa(isa))) {
    records.append(nb::make_tuple(kernel.name, kernel.form == gemm::Form::dot, int(kernel.element),
                                  kernel.group, int(kernel.lane), kernel.rows, kernel.columns,
                                  kernel.lanes, kernel.padded));
  }
  return records;
}

}  // namespace
}  // namespace tilewise::python

NB_MODULE(_native, module) {
  using namespace tilewise;
  using namespace tilewise::python;
  if (!admit_caller()) throw std::bad_alloc();
  // Plans live in caches until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  install_interrupt_poll();

  module.def("available_isas", isa_codes);
  module.def("product_kernels", list_kernels);
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def("can_start_threads",
             [](int count) { return can_start_threads(count, default_stack_bytes()); });
  module.def("set_processor_quota", set_processor_quota);
  bind_symbols(module);
  bind_subroutines(module);
  bind_routines(module);
  bind_functions(module);
  bind_contractions(module);
  bind_blas(module);
  bind_numpy(module);
  bind_torch(module);
  bind_gpu(module);
  bind_dlpack(module);
  bind_copies(module);
}
