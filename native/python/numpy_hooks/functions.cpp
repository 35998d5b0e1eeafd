// The products that pass through no ufunc. Each is a C function in a table of methods, and we
// replace it there. That reaches every reference to it, also one that a program took earlier, and
// it comes after NumPy has looked for `__array_function__`.
#include <algorithm>
#include <iterator>
#include <string_view>

#include "python/numpy_hooks/hooks.h"

namespace tilewise::numpy_hooks {
namespace {

enum Function { dot, array_dot, inner, vdot, einsum, kFunctionCount };

struct Hook {
  const char* name;
  PyMethodDef* method = nullptr;
  PyCFunction numpys = nullptr, ours = nullptr;
};

Hook hooks[kFunctionCount] = {{"dot"}, {"dot"}, {"inner"}, {"vdot"}, {"einsum"}};

PyArrayObject* as_array(PyObject* object) {
  return PyArray_Check(object) ? reinterpret_cast<PyArrayObject*>(object) : nullptr;
}

double size_of(PyArrayObject* array) {
  double size = 1;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) size *= PyArray_DIM(array, axis);
  return size;
}

// The axes of an einsum's operand, as far as its subscripts fit it.
struct Term {
  std::string_view labels;
  PyArrayObject* array;

  double size_at(char label) const {
    const size_t place = labels.find(label);
    if (place == labels.npos) return 1;
    const auto letters = [](std::string_view text) {
      return int(std::count_if(text.begin(), text.end(), [](char each) { return each >= 'A'; }));
    };
    int axis = letters(labels.substr(0, place));
    const int unnamed = std::max(PyArray_NDIM(array) - letters(labels), 0);
    if (labels.find('.') < place) axis += unnamed;
    const int end = std::min(axis + (label == '.' ? unnamed : 1), PyArray_NDIM(array));
    double size = 1;
    for (; axis < end; ++axis) size *= PyArray_DIM(array, axis);
    return size;
  }
};

// The axes that both operands have are a batch if the result has them too, and else are summed.
Sizes einsum_sizes(std::string_view subscripts, PyArrayObject* a, PyArrayObject* b) {
  const size_t arrow = subscripts.find('-'), comma = subscripts.find(',');
  const std::string_view operands = subscripts.substr(0, arrow);
  const std::string_view result = arrow == subscripts.npos ? "..." : subscripts.substr(arrow);
  const Term left{operands.substr(0, comma), a};
  const Term right{comma < operands.size() ? operands.substr(comma + 1) : "", b};
  double batch = 1, k = 1;
  for (size_t place = 0; place < left.labels.size(); ++place) {
    const char label = left.labels[place];
    if (label == ' ' || left.labels.find(label) != place) continue;
    double& size = result.find(label) == result.npos ? k : batch;
    size *= std::min(left.size_at(label), right.size_at(label));
  }
  return {batch, size_of(a) / (batch * k), size_of(b) / (batch * k), k};
}

bool is_bool_matrix(PyArrayObject* array) {
  return PyArray_TYPE(array) == NPY_BOOL && PyArray_NDIM(array) == 2;
}

Sizes dot_sizes(Function function, PyArrayObject* a, PyArrayObject* b) {
  const double k = function == vdot ? size_of(a) : PyArray_DIM(a, PyArray_NDIM(a) - 1);
  const Sizes sizes{1, size_of(a) / k, size_of(b) / k, k};
  const int summed = function == inner;  // The axis of `b`.
  if (function == vdot || !is_bool_matrix(a) || !is_bool_matrix(b) || PyArray_DIM(b, summed) != k) {
    return sizes;
  }
  return as_far_as_read(
      sizes, {PyArray_BYTES(a), PyArray_STRIDE(a, 0), PyArray_STRIDE(a, 1)},
      {PyArray_BYTES(b), PyArray_STRIDE(b, 1 - summed), PyArray_STRIDE(b, summed)});
}

// Whether the handler should see a call, whose operands are in `given`. An einsum has its
// subscripts before them.
bool screen(Function function, PyObject* const* given, const char*& objection) {
  const bool sees_all = reach.load(std::memory_order_relaxed) == Reach::all;
  PyObject* const* operands = given + (function == einsum);
  PyArrayObject *const a = as_array(operands[0]), *const b = as_array(operands[1]);
  objection = "not an array";
  if (!a || !b) return sees_all;
  objection = "small";
  if (size_of(a) * size_of(b) < kLeastWork || !PyArray_NDIM(a)) return sees_all;
  if (!is_our_type(PyArray_TYPE(a)) || !is_our_type(PyArray_TYPE(b))) return false;

  if (function == einsum && !(PyUnicode_Check(given[0]) && PyUnicode_IS_ASCII(given[0]))) {
    return false;
  }
  const Sizes sizes = function == einsum
                          ? einsum_sizes(static_cast<const char*>(PyUnicode_DATA(given[0])), a, b)
                          : dot_sizes(function, a, b);
  if (!sees_all && sizes.work() < kLeastWork) return false;
  const Owned common(
      reinterpret_cast<PyObject*>(PyArray_PromoteTypes(PyArray_DESCR(a), PyArray_DESCR(b))));
  if (!common) return PyErr_Clear(), false;
  const int type = reinterpret_cast<PyArray_Descr*>(common.get())->type_num;
  objection = objection_to(sizes, type, function == einsum ? Loop::einsum : Loop::plain);
  return is_in_reach(type, objection);
}

PyObject* result_of(Function function, Answer answer) {
  // Before version 2.3, whose API has this number, only NumPy's ufuncs reported them.
  const bool reports = function != vdot && function != einsum && PyArray_RUNTIME_VERSION >= 0x14;
  if (answer.float_errors && reports &&
      PyUFunc_GiveFloatingpointErrors("dot", answer.float_errors) < 0) {
    return nullptr;
  }
  return answer.result.release();
}

// Null, with no error, for a call that is left to NumPy.
PyObject* offer_call(Function function, PyObject* self, PyObject* const* given, Py_ssize_t count,
                     PyObject* names) {
  const int has_self = function == array_dot;
  if (function == einsum ? count != 3 : count + has_self < 2) return nullptr;
  PyObject* const with_self[] = {self, given[0]};
  const char* objection;
  if (!screen(function, has_self ? with_self : given, objection)) return nullptr;

  const Owned arguments(PyTuple_New(has_self + count)), keywords(PyDict_New());
  if (!arguments || !keywords) return nullptr;
  for (Py_ssize_t index = -has_self; index < count; ++index) {
    PyTuple_SET_ITEM(arguments.get(), has_self + index, Py_NewRef(index < 0 ? self : given[index]));
  }
  for (Py_ssize_t index = 0; names && index < PyTuple_GET_SIZE(names); ++index) {
    if (PyDict_SetItem(keywords.get(), PyTuple_GET_ITEM(names, index), given[count + index]) < 0) {
      return nullptr;
    }
  }
  return result_of(function,
                   offer(hooks[function].name, objection, arguments.get(), keywords.get()));
}

template <class To, class From>
To* function_cast(From* function) {
  return reinterpret_cast<To*>(reinterpret_cast<void (*)()>(function));
}

// One for each of the calling conventions that NumPy uses.

template <Function kFunction>
PyObject* call_with_names(PyObject* self, PyObject* const* given, Py_ssize_t count,
                          PyObject* names) {
  PyObject* const result = offer_call(kFunction, self, given, count, names);
  if (result || PyErr_Occurred()) return result;
  using Same = decltype(call_with_names<kFunction>);
  return function_cast<Same>(hooks[kFunction].numpys)(self, given, count, names);
}

template <Function kFunction>
PyObject* call_by_position(PyObject* self, PyObject* const* given, Py_ssize_t count) {
  PyObject* const result = offer_call(kFunction, self, given, count, nullptr);
  if (result || PyErr_Occurred()) return result;
  using Same = decltype(call_by_position<kFunction>);
  return function_cast<Same>(hooks[kFunction].numpys)(self, given, count);
}

PyObject* call_einsum_with_tuple(PyObject* self, PyObject* given, PyObject* keywords) {
  const char* objection;
  if (PyTuple_GET_SIZE(given) == 3 && screen(einsum, PySequence_Fast_ITEMS(given), objection)) {
    PyObject* const result = result_of(einsum, offer("einsum", objection, given, keywords));
    if (result || PyErr_Occurred()) return result;
  }
  using Same = decltype(call_einsum_with_tuple);
  return function_cast<Same>(hooks[einsum].numpys)(self, given, keywords);
}

// A function that a later NumPy defines in another way stays as it is.
template <Function kFunction>
void find(PyMethodDef* methods, std::string_view name) {
  using Plain = std::remove_pointer_t<PyCFunction>;
  while (methods->ml_name && methods->ml_name != name) ++methods;
  Hook& hook = hooks[kFunction];
  if (methods->ml_flags == (METH_FASTCALL | METH_KEYWORDS)) {
    hook.ours = function_cast<Plain>(call_with_names<kFunction>);
  } else if (methods->ml_flags == METH_FASTCALL) {
    hook.ours = function_cast<Plain>(call_by_position<kFunction>);
  } else if (methods->ml_flags == (METH_VARARGS | METH_KEYWORDS) && kFunction == einsum) {
    hook.ours = function_cast<Plain>(call_einsum_with_tuple);
  }
  if (hook.ours) hook.method = methods;
}

}  // namespace

bool find_functions(PyObject* numpy) {
  const PyModuleDef* const module = PyModule_GetDef(numpy);
  if (!module) return PyErr_SetString(PyExc_ImportError, "NumPy has no table of methods"), false;
  find<dot>(module->m_methods, "dot");
  find<array_dot>(PyArray_Type.tp_methods, "dot");
  find<inner>(module->m_methods, "inner");
  find<vdot>(module->m_methods, "vdot");
  find<einsum>(module->m_methods, "c_einsum");
  return true;
}

void hook_functions(bool on) {
  for (Hook& hook : hooks) {
    if (!hook.method) continue;
    if (on) hook.numpys = hook.method->ml_meth;
    hook.method->ml_meth = on ? hook.ours : hook.numpys;
  }
}

}  // namespace tilewise::numpy_hooks
