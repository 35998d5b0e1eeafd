// What the files that face Python share.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "core/types.h"

namespace tilewise {

namespace nb = nanobind;

// Runs `work` while other Python threads run. An interrupt comes out as the exception that the
// signal's handler raised, and std::bad_alloc as MemoryError.
void without_gil(const std::function<void()>& work);

// Lets Python's signal handlers run during long work.
void install_interrupt_poll();

template <class T>
T field(nb::handle record, const char* name) {
  return nb::cast<T>(record.attr(name));
}

Type read_type(nb::handle dtype);             // From a tilewise DType.
Encoding read_encoding(nb::handle encoding);  // From a tilewise Encoding.
Scalar read_scalar(nb::handle value);

void bind_products(nb::module_& module);
void bind_reductions(nb::module_& module);
void bind_copies(nb::module_& module);

}  // namespace tilewise
