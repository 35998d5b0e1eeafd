// The Shortcuts of `einsum` and `tensordot`.
#include "python/function.h"

namespace tilewise::python {
namespace {

// A call of several steps runs one Routine after another.
class EinsumShortcut : public Shortcut {
 public:
  // `way_for` takes the adapter, the defaults, the count of operands and the options. It answers
  // with a Routine, or else with a function from the layouts of the operands and the output to the
  // steps. Each is a Routine and the positions of its arrays, as in ops/paths.py.
  EinsumShortcut(nb::handle defaults, nb::handle way_for)
      : defaults_(nb::borrow(defaults)), ways_(way_for) {}

  nb::object call(PyObject* const* values) override {
    const size_t count = PyTuple_GET_SIZE(values[kOperands]);
    PyObject* const* operands = PySequence_Fast_ITEMS(values[kOperands]);
    Framework* const framework = count ? framework_of(operands[0]) : nullptr;
    if (!framework || !framework->is_ready()) return {};
    const nb::object choice = in_force(defaults_), number = nb::int_(count);
    OptionCache::Options options;
    for (PyObject* option :
         {framework->adapter.ptr(), choice.ptr(), number.ptr(), values[kSubscripts], values[kDtype],
          values[kPrecision], values[kDevice]}) {
      options.push_back(option);
    }
    const nb::object way = ways_.look_up(options, 3);
    if (!way) return {};
    if (nb::isinstance<Routine>(way)) return take(way, *framework, operands, count, values[kOut]);
    const nb::object steps = steps_for(way, *framework, operands, count, values[kOut]);
    return steps ? follow(steps, *framework, operands, count, values[kOut]) : nb::object();
  }

 private:
  enum Parameter { kSubscripts, kOperands, kOut, kDtype, kPrecision, kDevice };
  static constexpr size_t kMostPaths = 4096;

  // Only the last step writes what the caller can see, so any of them may still decline.
  static nb::object take(nb::handle routine, Framework& framework, PyObject* const* operands,
                         size_t count, nb::handle out, bool is_last = true) {
    Arrays arrays;
    for (size_t index = 0; index < count; ++index) {
      if (!arrays.add(framework, operands[index], false)) return {};
    }
    if (out.is_none()) {
      ++arrays.count;
    } else if (!arrays.add(framework, out, true)) {
      return {};
    }
    Arguments arguments;
    return run_if_native(routine, framework, arrays, arguments, is_last);
  }

  static nb::object follow(nb::handle steps, Framework& framework, PyObject* const* operands,
                           size_t count, nb::handle out) {
    std::vector<nb::object> results(nb::len(steps));
    for (size_t at = 0; at < results.size(); ++at) {
      PyObject* const* step = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(steps.ptr(), at));
      const size_t taken = PyTuple_GET_SIZE(step[1]);
      nb::object used[2];  // A result is let go once its step has run.
      PyObject* arrays[2];
      for (size_t index = 0; index < taken; ++index) {
        const size_t position = read_integer(PyTuple_GET_ITEM(step[1], index));
        if (position >= count) used[index] = std::move(results[position - count]);
        arrays[index] = position < count ? operands[position] : used[index].ptr();
      }
      const bool is_last = at + 1 == results.size();
      results[at] = take(step[0], framework, arrays, taken, is_last ? out : Py_None, is_last);
      if (!results[at]) return {};
    }
    return std::move(results.back());
  }

  // The order of the steps depends on the sizes themselves, so no tape could replay it.
  nb::object steps_for(nb::handle way, Framework& framework, PyObject* const* operands,
                       size_t count, nb::handle out) {
    std::vector<Array> arrays(count + !out.is_none());
    Key layouts(0, {});
    for (size_t index = 0; index < arrays.size(); ++index) {
      const nb::handle object = index < count ? operands[index] : out;
      if (framework_of(object) != &framework) return {};
      if (!framework.read(object, index == count, arrays[index])) return {};
      layouts.add(&arrays[index]);
    }
    const nb::tuple key =
        nb::make_tuple(way, bytes_of(layouts.signature), bytes_of(layouts.inputs));
    if (PyObject* known = PyDict_GetItem(paths_.ptr(), key.ptr())) return nb::borrow(known);

    nb::list described;
    for (const Array& array : arrays) {
      std::vector<int64_t> shape, strides;
      for (const Axis& axis : array.layout.axes) {
        shape.push_back(axis.size), strides.push_back(axis.stride);
      }
      described.append(python_layout(array, python_shape(shape), python_shape(strides)));
    }
    if (out.is_none()) described.append(out);
    const nb::object steps = unless_refused([&] { return way(described); });
    if (!steps || steps.is_none()) return {};
    if (nb::len(paths_) >= kMostPaths) paths_.clear();
    paths_[key] = steps;
    return steps;
  }

  template <class Words>
  static nb::bytes bytes_of(const Words& words) {
    return nb::bytes(words.begin(), words.size() * sizeof(int64_t));
  }

  const nb::object defaults_;
  OptionCache ways_;
  nb::dict paths_;
};

// An option that can change is not remembered, so this turns the lists in `axes` into tuples.
class TensordotShortcut : public Shortcut {
 public:
  explicit TensordotShortcut(nb::handle plain)
      : owner_(nb::borrow(plain)), plain_(*nb::cast<Shortcut*>(plain)) {}

  nb::object call(PyObject* const* values) override {
    PyObject* const axes = values[kAxes];
    const bool is_sequence = PyList_CheckExact(axes) || PyTuple_CheckExact(axes);
    if (!is_sequence || Py_SIZE(axes) != 2 || is_constant_option(axes)) return plain_.call(values);
    const auto side = [](nb::object own) {
      return PyList_CheckExact(own.ptr()) ? checked(PyList_AsTuple(own.ptr())) : own;
    };
    const nb::tuple pairs = nb::make_tuple(side(nb::handle(axes)[0]), side(nb::handle(axes)[1]));
    PyObject* own[kParameters];
    std::copy_n(values, kParameters, own);
    own[kAxes] = pairs.ptr();
    return plain_.call(own);
  }

 private:
  static constexpr int kAxes = 2, kParameters = 7;

  const nb::object owner_;
  Shortcut& plain_;
};

}  // namespace

void bind_contractions(nb::module_& module) {
  nb::class_<EinsumShortcut, Shortcut>(module, "EinsumShortcut")
      .def(nb::init<nb::handle, nb::handle>());
  nb::class_<TensordotShortcut, Shortcut>(module, "TensordotShortcut").def(nb::init<nb::handle>());
}

}  // namespace tilewise::python
