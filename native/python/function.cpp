#include "python/function.h"

#include <cstddef>
#include <utility>

#include "core/room.h"

namespace tilewise::python {

Positions read_positions(nb::handle positions) {
  Positions found;
  for (nb::handle position : positions) found.push_back(int(read_integer(position)));
  return found;
}

nb::object OptionCache::look_up(const Options& options, size_t trusted) {
  if (last_options_ &&
      std::equal(options.begin(), options.end(), PySequence_Fast_ITEMS(last_options_.ptr()))) {
    return last_answer_;
  }
  if (!std::all_of(options.begin() + trusted, options.end(), is_constant_option)) return {};
  nb::object arguments = checked(PyTuple_New(options.size()));
  for (size_t index = 0; index < options.size(); ++index) {
    PyTuple_SET_ITEM(arguments.ptr(), index, Py_NewRef(options[index]));
  }
  nb::object answer = nb::steal(PyObject_Call(function_.ptr(), arguments.ptr(), nullptr));
  if (!answer && !PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
  if (!answer) return PyErr_Clear(), answer;
  // The old pair ends only once the new one is whole, since ending may run any code.
  const nb::object old_answer = std::exchange(last_answer_, answer);
  const nb::object old_options = std::exchange(last_options_, arguments);
  return answer;
}

std::optional<Scalar> parse_scalar(nb::handle value, Type result) {
  const auto is_plain = [](PyObject* x) {
    return PyFloat_CheckExact(x) || PyLong_CheckExact(x) || PyBool_Check(x) ||
           PyComplex_CheckExact(x);
  };
  nb::object item;
  if (!is_plain(value.ptr())) {
    if (!(item = numpy_item(value)) || !is_plain(item.ptr())) return {};
    value = item;
  }
  PyObject* const number = value.ptr();
  if (kind(result) >= Kind::real) {
    if (PyComplex_CheckExact(number) && kind(result) != Kind::complex) return {};
    const Py_complex parts = PyComplex_AsCComplex(number);
    if (PyErr_Occurred()) return PyErr_Clear(), std::nullopt;
    return Scalar{0, {parts.real, parts.imag}};
  }
  if (!PyLong_Check(number)) return {};
  if (result == Type::boolean && !value.equal(nb::int_(0)) && !value.equal(nb::int_(1))) return {};
  return Scalar{PyLong_AsUnsignedLongLongMask(number)};
}

nb::object in_force(nb::handle context_variable) {
  PyObject* value;
  if (PyContextVar_Get(context_variable.ptr(), nullptr, &value) != 0) throw nb::python_error();
  return nb::steal(value);
}

nb::object run_if_native(nb::handle routine, Framework& framework, const Arrays& arrays,
                         Arguments& arguments, bool may_be_scalar) {
  const Routine& own = *nb::inst_ptr<Routine>(routine);
  const auto job = unless_refused([&] { return own.job(arrays); });
  if (!job || !job->plan) return {};
  nb::object result = run_job(own, *job, framework, arrays, arguments, {});
  if (!result) return nb::borrow(arrays.objects[arrays.count - 1]);
  return may_be_scalar && job->shape.empty() ? framework.scalar(std::move(result)) : result;
}

namespace {

// The class Quantized, and the descriptor of its slot for (codes, scales, Scheme).
PyObject *quantized_class, *quantized_parts;

// For `matmul`, `sum` and the other operations.
class OperationShortcut : public Shortcut {
 public:
  // `routine_for` takes the adapter, the defaults, whether each optional operand is given, the
  // Schemes of the first two if it `takes_quantized`, whether each scalar is nonzero, and the
  // options. It may answer None.
  OperationShortcut(nb::handle operands, nb::handle optional, int out, bool is_in_place,
                    nb::handle scalars, nb::handle options, bool takes_quantized,
                    nb::handle defaults, nb::handle routine_for)
      : operands_(read_positions(operands)),
        optional_(read_positions(optional)),
        scalars_(read_positions(scalars)),
        options_(read_positions(options)),
        out_(out),
        is_in_place_(is_in_place),
        takes_quantized_(takes_quantized),
        defaults_(nb::borrow(defaults)),
        routines_(routine_for) {}

  nb::object call(PyObject* const* values) override {
    nb::object parts[2];
    for (int index = 0; takes_quantized_ && index < 2; ++index) {
      PyObject* const operand = values[operands_[index]];
      if (reinterpret_cast<PyObject*>(Py_TYPE(operand)) != quantized_class) continue;
      parts[index] = checked(Py_TYPE(quantized_parts)->tp_descr_get(quantized_parts, operand, {}));
    }
    const auto array_of = [&](size_t index) {
      const bool is_quantized = index < 2 && parts[index];
      return is_quantized ? PyTuple_GET_ITEM(parts[index].ptr(), 0) : values[operands_[index]];
    };
    Framework* const framework = framework_of(array_of(0));
    if (!framework || !framework->is_ready()) return {};
    Arrays arrays;
    const auto read = [&](nb::handle object, bool writes) {
      return arrays.add(*framework, object, writes);
    };
    for (size_t index = 0; index < operands_.size(); ++index) {
      if (!read(array_of(index), false)) return {};
    }
    for (int position : optional_) {
      if (values[position] != Py_None && !read(values[position], false)) return {};
    }
    for (const nb::object& own : parts) {
      if (own && !read(PyTuple_GET_ITEM(own.ptr(), 1), false)) return {};
    }
    const nb::handle out = values[out_];
    if (out.is_none() && !is_in_place_) {
      ++arrays.count;
    } else if (!read(out, true)) {
      return {};
    }

    const nb::object choice = in_force(defaults_);
    OptionCache::Options options;
    options.push_back(framework->adapter.ptr());
    options.push_back(choice.ptr());
    for (int at : optional_) options.push_back(values[at] == Py_None ? Py_False : Py_True);
    for (int index = 0; takes_quantized_ && index < 2; ++index) {
      options.push_back(parts[index] ? PyTuple_GET_ITEM(parts[index].ptr(), 2) : Py_None);
    }
    const size_t trusted = options.size();
    Arguments arguments;
    for (size_t index = 0; index < scalars_.size(); ++index) {
      // They have the output's type, or that of the first operand if there is no output.
      const Type type = arrays.each[out.is_none() ? 0 : arrays.count - 1].layout.encoding.type;
      const std::optional<Scalar> scalar = parse_scalar(values[scalars_[index]], type);
      if (!scalar) return {};
      (index ? arguments.beta : arguments.alpha) = *scalar;
      options.push_back(is_zero(*scalar) ? Py_False : Py_True);
    }
    for (int position : options_) options.push_back(values[position]);
    const nb::object routine = routines_.look_up(options, trusted);
    if (!routine || routine.is_none()) return {};
    return run_if_native(routine, *framework, arrays, arguments);
  }

 private:
  const Positions operands_, optional_, scalars_, options_;
  const int out_;
  const bool is_in_place_, takes_quantized_;
  const nb::object defaults_;
  OptionCache routines_;
};

constexpr size_t kMostParameters = 24;

// It lives as long as the process, as a module's function does.
struct Definition {
  nb::object body, shortcut_object;
  Shortcut* shortcut;
  std::vector<PyObject*> names;
  PyObject* defaults[kMostParameters] = {};  // Null for a parameter that has none.
  size_t positional;
  bool is_variadic = false;  // Its last positional parameter is `*arguments`, and takes a tuple.

  // False if the arguments do not fit, or name a parameter by a string that is not interned.
  bool bind(PyObject* const* given, size_t count, PyObject* keywords, PyObject** values,
            nb::object& rest) const {
    PyObject* const* by_keyword = given + count;
    if (is_variadic ? count + 1 < positional : count > positional) return false;
    if (is_variadic) count = positional - 1;
    std::copy(given, given + count, values);
    if (is_variadic) {
      if (!(rest = nb::steal(PyTuple_New(by_keyword - given - count)))) return PyErr_Clear(), false;
      std::transform(given + count, by_keyword, PySequence_Fast_ITEMS(rest.ptr()),
                     [](PyObject* each) { return Py_NewRef(each); });
      values[count++] = rest.ptr();
    }
    std::copy(defaults + count, defaults + names.size(), values + count);
    for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); ++index) {
      const auto name =
          std::find(names.begin() + count, names.end(), PyTuple_GET_ITEM(keywords, index));
      if (name == names.end()) return false;
      values[name - names.begin()] = by_keyword[index];
    }
    return std::find(values + count, values + names.size(), nullptr) == values + names.size();
  }
};

struct Function {
  PyObject head;
  vectorcallfunc vectorcall;
  const Definition* definition;
};

PyTypeObject* function_type;

PyObject* call_function(PyObject* self, PyObject* const* given, size_t flags, PyObject* keywords) {
  const Definition& definition = *reinterpret_cast<Function*>(self)->definition;
  if (!admit_caller()) return PyErr_NoMemory();
  PyObject* values[kMostParameters];
  nb::object rest;
  if (definition.bind(given, PyVectorcall_NARGS(flags), keywords, values, rest)) {
    PyObject* result = guarded([&] { return definition.shortcut->call(values); });
    if (result || PyErr_Occurred()) return result;
  }
  return PyObject_Vectorcall(definition.body.ptr(), given, flags, keywords);
}

void define_function(nb::handle function, nb::handle body, nb::handle shortcut, nb::list names,
                     size_t positional, nb::dict defaults) {
  if (!PyObject_TypeCheck(function.ptr(), function_type) || nb::len(names) > kMostParameters) {
    throw nb::type_error("expected a Function with no more than 24 parameters");
  }
  auto* definition = new Definition{
      nb::borrow(body), nb::borrow(shortcut), nb::cast<Shortcut*>(shortcut), {}, {}, positional};
  for (nb::handle name : names) {
    definition->defaults[definition->names.size()] =
        Py_XNewRef(PyDict_GetItem(defaults.ptr(), name.ptr()));
    definition->is_variadic |= nb::cast<const char*>(name)[0] == '*';
    definition->names.push_back(interned(nb::cast<const char*>(name)).ptr());
  }
  auto* target = reinterpret_cast<Function*>(function.ptr());
  target->definition = definition;
  target->vectorcall = call_function;
  // Python drops this protocol from a class with a `__call__` of its own, which might do something
  // else. The subclass's calls the body, for tools that read it.
  Py_TYPE(target)->tp_vectorcall_offset = offsetof(Function, vectorcall);
  Py_TYPE(target)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

}  // namespace

void bind_functions(nb::module_& module) {
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(PyType_GenericNew)}, {}};
  PyType_Spec spec{"tilewise.core._native.Function", sizeof(Function), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  const nb::handle type = checked(PyType_FromSpec(&spec)).release();
  function_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("Function") = type;
  module.def("define_function", define_function);

  nb::class_<Shortcut>(module, "Shortcut");
  nb::class_<OperationShortcut, Shortcut>(module, "OperationShortcut")
      .def(nb::init<nb::handle, nb::handle, int, bool, nb::handle, nb::handle, bool, nb::handle,
                    nb::handle>());
  module.def("read_quantized_natively", [](nb::handle quantized) {
    quantized_class = quantized.inc_ref().ptr();
    quantized_parts = nb::object(quantized.attr("_parts")).release().ptr();
  });
}

}  // namespace tilewise::python
