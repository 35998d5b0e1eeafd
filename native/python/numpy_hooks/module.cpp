// The extension `tilewise.core._native_numpy`. Its stub says what each of its names is for.
#include <cfenv>
#include <utility>

#include "python/numpy_hooks/hooks.h"

namespace tilewise::numpy_hooks {
namespace {

PyObject* handler;  // Null while NumPy is as it was.

// The handler's own products are NumPy's, and so are those of kernel="vendor". It is a key, since
// the first use of a thread-local variable ends the process if memory has run out.
Py_tss_t bypass = Py_tss_NEEDS_INIT;

bool is_bypassed() { return PyThread_tss_get(&bypass); }

// False if memory has run out.
bool set_bypass(bool on) { return PyThread_tss_set(&bypass, on ? &bypass : nullptr) == 0; }

PyObject* set_handler(PyObject*, PyObject* arguments) {
  PyObject* given;
  int level = 0;
  if (!PyArg_ParseTuple(arguments, "O|i", &given, &level)) return nullptr;
  const bool on = given != Py_None, was_on = handler;
  reach = Reach(level);
  if (on != was_on) hook_loops(on), hook_functions(on);
  Py_XDECREF(std::exchange(handler, on ? Py_NewRef(given) : nullptr));
  Py_RETURN_NONE;
}

PyObject* get_handler(PyObject*, PyObject*) { return Py_NewRef(handler ? handler : Py_None); }

PyObject* set_bypassed(PyObject*, PyObject* given) {
  const bool was_bypassed = is_bypassed();
  return set_bypass(given == Py_True) ? PyBool_FromLong(was_bypassed) : PyErr_NoMemory();
}

int set_up(PyObject* module) {
  if (PyThread_tss_create(&bypass) != 0) return PyErr_NoMemory(), -1;
  if (PyArray_ImportNumPyAPI() < 0 || PyUFunc_ImportUFuncAPI() < 0) return -1;
  const Owned numpy(PyImport_ImportModule("numpy._core._multiarray_umath"));
  if (!numpy || !find_loops(numpy.get()) || !find_functions(numpy.get())) return -1;
  const std::pair<const char*, int> constants[] = {
      {"LARGE_WITHOUT_BLAS", int(Reach::large_without_blas)},
      {"LARGE", int(Reach::large)},
      {"ALL", int(Reach::all)},
      {"OVERFLOW", NPY_FPE_OVERFLOW},
      {"INVALID", NPY_FPE_INVALID},
  };
  for (const auto& [name, value] : constants) {
    if (PyModule_AddIntConstant(module, name, value) < 0) return -1;
  }
  return 0;
}

PyMethodDef methods[] = {
    {"set_handler", set_handler, METH_VARARGS, nullptr},
    {"get_handler", get_handler, METH_NOARGS, nullptr},
    {"set_bypassed", set_bypassed, METH_O, nullptr},
    {},
};
PyModuleDef_Slot slots[] = {{Py_mod_exec, reinterpret_cast<void*>(set_up)}, {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_native_numpy", nullptr, 0, methods, slots, nullptr, nullptr, nullptr};

}  // namespace

Answer offer(const char* name, const char* objection, PyObject* arguments, PyObject* keywords) {
  // While Python shuts down, the handler could no longer import what it needs.
  if (!handler || !Py_IsInitialized() || is_bypassed() || !set_bypass(true)) return {};
  // NumPy takes these flags for the product's, and our kernels also compute on padding.
  std::fexcept_t flags;
  std::fegetexceptflag(&flags, FE_ALL_EXCEPT);
  const Owned callable(Py_NewRef(handler));  // It may replace itself.
  const Owned pair(PyObject_CallFunction(callable.get(), "szOO", name, objection, arguments,
                                         keywords ? keywords : Py_None));
  set_bypass(false);
  std::fesetexceptflag(&flags, FE_ALL_EXCEPT);

  Answer answer;
  PyObject* result;
  if (pair && pair.get() != Py_None &&
      PyArg_ParseTuple(pair.get(), "Oi", &result, &answer.float_errors)) {
    answer.result.reset(Py_NewRef(result));
  }
  return answer;
}

}  // namespace tilewise::numpy_hooks

PyMODINIT_FUNC PyInit__native_numpy() {
  return PyModuleDef_Init(&tilewise::numpy_hooks::definition);
}
