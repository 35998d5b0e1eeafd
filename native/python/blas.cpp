// The products of `tilewise.blas`. blas/planning.py has their planner.
#include <optional>

#include "core/convert.h"
#include "executor/blas.h"
#include "python/function.h"

namespace tilewise::python {
namespace {

// The order of a call's arrays. The last two are missing unless they lie on the GPU.
enum Argument { kA, kB, kC, kAlpha, kBeta, kArguments };

void run_on_stream(const Routine& routine, const Numbers& numbers, const Job& job,
                   const Arrays& arrays, Arguments& arguments, uintptr_t stream) {
  arguments[Role::a] = arrays.each[kA].data;
  arguments[Role::b] = arrays.each[kB].data;
  arguments[Role::c] = arrays.each[kC].data;
  arguments.stream = stream;
  const auto run = [&](const Plan& plan) {
    bool has_run = true;
    plan.brief ? plan.run(arguments)
               : without_gil([&] { has_run = run_with_pooled_workspace(plan, arguments); });
    return has_run;
  };
  run_first_that_fits(job, run,
                      [&](int refusals) { return routine.job(numbers, arrays, refusals); });
}

// Whether the addresses need no second look, and the result overwrites nothing that is read.
bool is_ordinary(const Job& job, const Arrays& arrays) {
  const auto overlaps_result = [&](int index, const Layout& layout) {
    return may_overlap(arrays.each[index].data, layout, arrays.each[kC].data, job.footprints[kC]);
  };
  for (int index : {kA, kB, kC}) {
    const Axes& axes = job.footprints[index].axes;
    if (std::any_of(axes.begin(), axes.end(), [](Axis axis) { return axis.size == 0; })) continue;
    const bool runs_backwards =
        std::any_of(axes.begin(), axes.end(), [](Axis axis) { return axis.stride < 0; });
    const Array& array = arrays.each[index];
    if (array.is_bare && (intptr_t(array.data) <= 0 || runs_backwards)) return false;
    if (index != kC && overlaps_result(index, job.footprints[index])) return false;
  }
  for (int index : {kAlpha, kBeta}) {
    if (arrays.objects[index] && overlaps_result(index, arrays.each[index].layout)) return false;
  }
  return true;
}

std::optional<int64_t> plain_integer(nb::handle value) {
  nb::object item;
  if (!PyLong_CheckExact(value.ptr())) {
    if (!(item = numpy_item(value)) || !PyLong_CheckExact(item.ptr())) return {};
    value = item;
  }
  int overflow;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  return overflow ? std::nullopt : std::optional(integer);
}

class BlasShortcut : public Shortcut {
 public:
  // `routine_for` takes the device and the options, and returns a Routine and the scalars' type.
  // `fail` raises what a failure becomes.
  BlasShortcut(nb::handle handle_class, nb::handle arguments, nb::handle sizes, nb::handle options,
               nb::handle routine_for, nb::handle fail)
      : handle_class_(nb::borrow(handle_class)),
        fail_(nb::borrow(fail)),
        arguments_(read_positions(arguments)),
        sizes_(read_positions(sizes)),
        options_(read_positions(options)),
        routines_(routine_for) {}

  nb::object call(PyObject* const* values) override {
    try {
      return attempt(values);
    } catch (...) {
      raise_in_python();
      const nb::python_error error;
      return fail_(error.value());
    }
  }

 private:
  nb::object attempt(PyObject* const* values) {
    if (!nb::handle(values[0]).type().is(handle_class_)) return {};
    const nb::object queue = nb::getattr(values[0], queue_);
    if (queue.is_none()) return {};

    OptionCache::Options options;
    options.push_back(PyTuple_GET_ITEM(queue.ptr(), 0));
    for (int position : options_) options.push_back(values[position]);
    const nb::object found = routines_.look_up(options, 1);
    if (!found) return {};
    const Routine& routine = *nb::inst_ptr<Routine>(PyTuple_GET_ITEM(found.ptr(), 0));
    const Type scalar_type = read_type(PyTuple_GET_ITEM(found.ptr(), 1));

    Arrays arrays;
    arrays.count = kArguments;
    Framework* frameworks[kArguments] = {};
    Arguments arguments;
    Numbers numbers;
    for (int index = 0; index < kArguments; ++index) {
      const nb::handle value = values[arguments_[index]];
      Array& array = arrays.each[index];
      if (Framework* framework = frameworks[index] = framework_of(value)) {
        const bool is_new =
            std::find(frameworks, frameworks + index, framework) == frameworks + index;
        if (is_new && !framework->is_ready()) return {};
        if (!framework->read(value, index == kC, array)) return {};
        arrays.objects[index] = value;
      } else if (index <= kC) {
        const std::optional<int64_t> address = value.is_none() ? 0 : plain_integer(value);
        if (!address || *address < 0) return {};
        array.data = reinterpret_cast<char*>(*address), array.is_bare = true;
        arrays.objects[index] = value;
      }
      if (index < kAlpha) continue;
      const std::optional<Scalar> scalar = read_factor(value, arrays.at(index), scalar_type);
      if (!scalar) return {};
      (index == kAlpha ? arguments.alpha : arguments.beta) = *scalar;
      numbers.push_back(factor_of(*scalar, arrays.at(index)));
    }
    for (int position : sizes_) {
      const std::optional<int64_t> size = plain_integer(values[position]);
      if (!size) return {};
      numbers.push_back(*size);
    }

    const auto job = unless_refused([&] { return routine.job(numbers, arrays); });
    if (!job || !job->plan || !is_ordinary(*job, arrays)) return {};
    const uintptr_t stream = uintptr_t(read_address(PyTuple_GET_ITEM(queue.ptr(), 1)));
    for (int index = 0; stream && index < kArguments; ++index) {
      if (frameworks[index]) frameworks[index]->share(arrays.objects[index]);
    }
    if (job->writes_output && frameworks[kC]) frameworks[kC]->mark_written(arrays.objects[kC]);
    run_on_stream(routine, numbers, *job, arrays, arguments, stream);
    return nb::none();
  }

  static std::optional<Scalar> read_factor(nb::handle value, const Array* array, Type type) {
    if (array) {
      if (array->layout.device == kHost) return {};
      return Scalar{uintptr_t(array->data)};
    }
    std::optional<Scalar> scalar = parse_scalar(value, type);
    if (scalar && type == Type::float16) {
      scalar->number.re = widen(convert<Float16>(scalar->number.re));
    }
    return scalar;
  }

  const nb::object handle_class_, fail_;
  const Positions arguments_, sizes_, options_;
  OptionCache routines_;
  const nb::handle queue_ = interned("_queue");
};

// For a call that Python has checked. Its arrays are addresses, or None for a scalar on the host.
void run_on_addresses(const Routine& routine, uintptr_t stream, nb::handle sizes,
                      nb::tuple addresses, nb::handle alpha, nb::handle beta) {
  Arrays arrays;
  for (arrays.count = 0; arrays.count < kArguments; ++arrays.count) {
    const nb::object address = addresses[arrays.count];
    if (address.is_none()) continue;
    arrays.objects[arrays.count] = address;
    arrays.each[arrays.count].data = read_address(address);
    arrays.each[arrays.count].is_bare = true;
  }
  Arguments arguments;
  arguments.alpha = read_scalar(alpha), arguments.beta = read_scalar(beta);
  Numbers numbers;
  numbers.push_back(factor_of(arguments.alpha, arrays.at(kAlpha)));
  numbers.push_back(factor_of(arguments.beta, arrays.at(kBeta)));
  for (nb::handle size : sizes) numbers.push_back(read_integer(size));
  run_on_stream(routine, numbers, *routine.job(numbers, arrays), arrays, arguments, stream);
}

}  // namespace

void bind_blas(nb::module_& module) {
  nb::class_<BlasShortcut, Shortcut>(module, "BlasShortcut")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, nb::handle>());
  module.def("run_blas", run_on_addresses);
}

}  // namespace tilewise::python
