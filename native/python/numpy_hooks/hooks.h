// Hooks in NumPy's products, which offer the large ones to a handler in Python.
//
// They are an extension of their own, which needs nothing but NumPy. So a program with no large
// product loads neither the rest of tilewise nor OpenMP, which acts on its settings as it loads.
#pragma once

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <Python.h>
// They must follow Python's header.
#include <numpy/arrayobject.h>
#include <numpy/ufuncobject.h>

#include <atomic>
#include <memory>

namespace tilewise::numpy_hooks {

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

// Which products the handler sees. Each reaches further than the one before.
enum class Reach { large_without_blas, large, all };

inline std::atomic<Reach> reach;  // Loops read it without the GIL.

// Sizes are floats, as their product may pass 64 bits.
struct Sizes {
  double batch, m, n, k;

  double work() const { return batch * m * n * k; }
};

// How NumPy would compute a product.
enum class Loop { plain, einsum };

constexpr double kLeastWork = 1 << 17;  // Multiply-adds, which take NumPy about 100 µs.

constexpr bool is_our_type(int type) {
  return type == NPY_HALF || (type >= 0 && type <= NPY_CDOUBLE && type != NPY_LONGDOUBLE);
}

// The rows of the left operand, or the columns of the right one.
struct Vectors {
  const char* data;
  npy_intp stride, step;
};

// NumPy ends a sum of bools at its first true term. If a few sums all end early, this shortens K to
// what they suggest.
Sizes as_far_as_read(Sizes sizes, Vectors rows, Vectors columns);

// Why a product of these sizes is better left to NumPy, or null.
const char* objection_to(const Sizes& sizes, int type, Loop loop);
bool is_in_reach(int type, const char* objection);

struct Answer {
  Owned result;  // Null if NumPy must do the work, or if the handler raised an error.
  int float_errors = 0;
};

// It needs the GIL. `keywords` may be null.
Answer offer(const char* name, const char* objection, PyObject* arguments, PyObject* keywords);

// `find` looks up what is to be replaced, in NumPy's extension. It is false after an error.
bool find_loops(PyObject* numpy);
bool find_functions(PyObject* numpy);
void hook_loops(bool on);
void hook_functions(bool on);

}  // namespace tilewise::numpy_hooks
