// The inner loops of `matmul` and its kin. By the time that one runs, NumPy has checked and
// converted the operands, and made the result.
#include <cfenv>
#include <iterator>
#include <utility>

#include "python/numpy_hooks/hooks.h"

namespace tilewise::numpy_hooks {
namespace {

// Where a loop finds a product among its arguments. The batch comes first in `dimensions`, and in
// `steps` for each array. So 0 is free to mean an axis that this ufunc lacks.
struct Ufunc {
  const char* name;
  int m, n, k;
  int steps[3][2];
};

constexpr Ufunc kUfuncs[] = {
    {"matmul", 1, 3, 2, {{3, 4}, {5, 6}, {7, 8}}},
    {"matvec", 1, 0, 2, {{3, 4}, {5, 0}, {6, 0}}},
    {"vecmat", 0, 2, 1, {{0, 3}, {4, 5}, {0, 6}}},
    {"vecdot", 0, 0, 1, {{0, 3}, {4, 0}, {0, 0}}},
};
constexpr int kUfuncCount = std::size(kUfuncs), kTypeCount = NPY_HALF + 1;

PyUFuncObject* ufuncs[kUfuncCount];  // Null for one that this NumPy lacks.
PyUFuncGenericFunction numpys_loops[kUfuncCount][kTypeCount];

void set_float_errors(int errors) {
  if (errors & NPY_FPE_OVERFLOW) std::feraiseexcept(FE_OVERFLOW);
  if (errors & NPY_FPE_INVALID) std::feraiseexcept(FE_INVALID);
}

// The handler's frames hold arrays over memory that NumPy is about to free.
void drop_tracebacks() {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Py_XDECREF(traceback);
  PyException_SetTraceback(error, Py_None);
  PyException_SetCause(error, nullptr);
  PyException_SetContext(error, nullptr);
  PyErr_Restore(type, error, nullptr);
}

// Whether the loop is over. NumPy looks for an error when it has made all its calls.
bool offer_loop(const Ufunc& ufunc, int type, const char* objection, char** data,
                const npy_intp (&shapes)[3][3], const npy_intp* steps) {
  if (PyErr_Occurred()) return true;
  const Owned arrays(PyTuple_New(3));
  if (!arrays) return true;
  for (int index = 0; index < 3; ++index) {
    const auto [row, column] = ufunc.steps[index];
    const npy_intp strides[] = {steps[index], row ? steps[row] : 0, column ? steps[column] : 0};
    PyObject* const array = PyArray_New(&PyArray_Type, 3, shapes[index], type, strides, data[index],
                                        0, index == 2 ? NPY_ARRAY_WRITEABLE : 0, nullptr);
    if (!array) return true;
    PyTuple_SET_ITEM(arrays.get(), index, array);
  }
  const Answer answer = offer(ufunc.name, objection, arrays.get(), nullptr);
  if (PyErr_Occurred()) return drop_tracebacks(), true;
  set_float_errors(answer.float_errors);
  return bool(answer.result);
}

[[gnu::noinline]] void run_loop(char** data, const npy_intp* dimensions, const npy_intp* steps,
                                void* context, int number, int type) {
  const Ufunc& ufunc = kUfuncs[number];
  const auto size = [&](int at) { return at ? dimensions[at] : 1; };
  const npy_intp batch = dimensions[0], m = size(ufunc.m), n = size(ufunc.n), k = size(ufunc.k);
  Sizes sizes{double(batch), double(m), double(n), double(k)};
  if (type == NPY_BOOL) {
    const auto step = [&](int at) { return at ? steps[at] : 0; };
    const auto& [a, b, _] = ufunc.steps;
    sizes =
        as_far_as_read(sizes, {data[0], step(a[0]), step(a[1])}, {data[1], step(b[1]), step(b[0])});
  }
  const char* const objection = objection_to(sizes, type, Loop::plain);
  if (is_in_reach(type, objection)) {
    const npy_intp shapes[3][3] = {{batch, m, k}, {batch, k, n}, {batch, m, n}};
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool is_over = offer_loop(ufunc, type, objection, data, shapes, steps);
    PyGILState_Release(state);
    if (is_over) return;
  }
  numpys_loops[number][type](data, dimensions, steps, context);
}

template <int kIndex>
void our_loop(char** data, const npy_intp* dimensions, const npy_intp* steps, void* context) {
  run_loop(data, dimensions, steps, context, kIndex / kTypeCount, kIndex % kTypeCount);
}

template <int... kIndices>
void replace_loops(bool on, std::integer_sequence<int, kIndices...>) {
  constexpr PyUFuncGenericFunction kOurLoops[] = {our_loop<kIndices>...};
  for (int index : {kIndices...}) {
    const int number = index / kTypeCount, type = index % kTypeCount;
    if (!ufuncs[number] || !is_our_type(type)) continue;
    const int signature[] = {type, type, type};
    PyUFuncGenericFunction& numpys = numpys_loops[number][type];
    PyUFunc_ReplaceLoopBySignature(ufuncs[number], on ? kOurLoops[index] : numpys, signature,
                                   on ? &numpys : nullptr);
  }
}

}  // namespace

bool find_loops(PyObject* numpy) {
  for (int number = 0; number < kUfuncCount; ++number) {
    PyObject* const found = PyDict_GetItemString(PyModule_GetDict(numpy), kUfuncs[number].name);
    if (found && !PyObject_TypeCheck(found, &PyUFunc_Type)) {
      PyErr_Format(PyExc_ImportError, "NumPy's %s is not a ufunc", kUfuncs[number].name);
      return false;
    }
    ufuncs[number] = reinterpret_cast<PyUFuncObject*>(Py_XNewRef(found));
  }
  return true;
}

void hook_loops(bool on) {
  replace_loops(on, std::make_integer_sequence<int, kUfuncCount * kTypeCount>());
}

}  // namespace tilewise::numpy_hooks
