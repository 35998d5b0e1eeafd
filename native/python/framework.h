// An array library, as a call needs it.
#pragma once

#include "python/bindings.h"

namespace tilewise::python {

// It asks the library's adapter (ops/framework.py) for everything. A subclass does without Python
// what that adapter would do, and so lets calls on the library's arrays bypass Python altogether.
class Framework {
 public:
  explicit Framework(nb::handle adapter) : adapter(nb::borrow(adapter)) {}
  virtual ~Framework() = default;

  // These two are false if the adapter must look at the call: to record it, or to refuse it.
  virtual bool is_ready() { return true; }
  virtual bool read(nb::handle /*object*/, bool /*writes*/, Array& /*array*/) { return false; }

  virtual nb::object empty(const std::vector<int64_t>& shape, Type type, int device, char*& data);
  // As `empty`, for an array whose axes lie in another order. Strides count bytes.
  virtual nb::object empty_strided(const std::vector<int64_t>& shape,
                                   const std::vector<int64_t>& strides, Type type, int device,
                                   char*& data);
  virtual nb::object workspace(int64_t bytes, int device, char*& data);
  virtual uintptr_t stream(int device);
  virtual void mark_written(nb::handle object);
  // Work on another stream than the library's will use the array.
  virtual void share(nb::handle /*object*/) {}
  // What the library returns in place of a fresh result without axes.
  virtual nb::object scalar(nb::object result) { return result; }

  void copy(nb::handle target, nb::handle source);

  const nb::object adapter;
};

// For objects of just this class: a subclass may have ways of its own. The framework never ends.
void register_framework(nb::handle array_class, Framework* framework);
Framework* framework_of(nb::handle object);     // Null if it has none.
Framework* framework_with(nb::handle adapter);  // Null if none stands for it.

// An option's value may be remembered if it cannot change, as those of these classes cannot.
void register_option_class(nb::handle option_class);
bool is_constant_option(nb::handle value);

// The Python number in a NumPy scalar of a type that we take; else null.
nb::object numpy_item(nb::handle value);

}  // namespace tilewise::python
