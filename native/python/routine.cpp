#include "python/routine.h"

#include "executor/lesson.h"
#include "python/symbol.h"

namespace tilewise::python {

std::shared_ptr<const Job> Routine::job(const Numbers& numbers, const Arrays& arrays,
                                        int refusals) const {
  Key key(number_, numbers, refusals);
  for (int index = 0; index < arrays.count; ++index) key.add(arrays.at(index));
  if (std::shared_ptr<const Job> found = the_executor().find(key)) return found;
  return ask_planner(key, numbers.size(), arrays, refusals);
}

std::shared_ptr<const Job> Routine::job(const Arrays& arrays, int refusals) const {
  bool overlaps = false;
  if (const Array* out = arrays.at(arrays.count - 1)) {
    for (const Array* operand = arrays.each; operand < out; ++operand) {
      overlaps |= may_overlap(out->data, out->layout, operand->data, operand->layout);
    }
  }
  Numbers numbers;
  numbers.push_back(overlaps);
  return job(numbers, arrays, refusals);
}

std::shared_ptr<const Job> Routine::ask_planner(const Key& key, size_t count, const Arrays& arrays,
                                                int refusals) const {
  std::vector<Number> inputs;
  for (int64_t input : key.inputs) inputs.push_back({input});
  const auto recording = std::make_shared<Recording>(std::move(inputs));
  const OnLeaving close{*recording, Recording::State::closed};

  Register next = 0;
  nb::list numbers, layouts;
  while (size_t(next) < count) numbers.append(make_symbol(recording, next++));
  for (int index = 0; index < arrays.count; ++index) {
    const Array* array = arrays.at(index);
    if (!array || array->is_bare) {
      layouts.append(array ? nb::object(nb::int_(array->alignment())) : nb::none());
      continue;
    }
    nb::list shape, strides;
    for (size_t axis = 0; axis < array->layout.axes.size(); ++axis) {
      shape.append(make_symbol(recording, next++));
      strides.append(make_symbol(recording, next++));
    }
    layouts.append(python_layout(*array, nb::tuple(shape), nb::tuple(strides)));
  }
  const nb::object encoded = planner_(threads_symbol(recording), numbers, layouts, refusals);
  Recipe recipe = make_recipe(encoded, recording.get());
  return the_executor().learn(key, recording->tape, std::move(recipe), recording->era);
}

bool run_plan(const Plan& plan, Arguments& arguments, Framework& framework) {
  nb::object workspace;  // It may be dropped once the work is on the stream.
  if (plan.device != kHost) {
    try {
      if (plan.workspace) {
        workspace = framework.workspace(plan.workspace, plan.device, arguments[Role::workspace]);
      }
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_MemoryError)) throw;
      if (plan.has_leaner) return false;
      nb::raise_from(error, PyExc_MemoryError, "%s", no_room_for_workspace(plan).c_str());
    }
    arguments.stream = framework.stream(plan.device);
  }
  // Getting the GIL back can take far longer than a short call.
  plan.brief ? plan.run(arguments) : without_gil([&] { plan.run(arguments); });
  return true;
}

nb::object run_job(const Routine& routine, const Job& job, Framework& framework,
                   const Arrays& arrays, Arguments& arguments, nb::handle instead) {
  const nb::handle out = arrays.objects[arrays.count - 1];
  nb::object result;
  if (job.writes_output) {
    result = nb::borrow(out), arguments[Role::c] = arrays.each[arrays.count - 1].data;
    framework.mark_written(out);
  } else {
    char*& data = arguments[Role::c];
    result = job.strides.empty()
                 ? framework.empty(job.shape, job.dtype, job.home, data)
                 : framework.empty_strided(job.shape, job.strides, job.dtype, job.home, data);
    if (job.buffered && job.reads_result) framework.copy(result, out);
  }
  if (job.plan) {
    for (size_t index = 0; index < job.roles.size(); ++index) {
      arguments[job.roles[index]] = arrays.each[index].data;
    }
    run_first_that_fits(
        job, [&](const Plan& plan) { return run_plan(plan, arguments, framework); },
        [&](int refusals) { return routine.job(arrays, refusals); });
  } else {
    instead(result, uintptr_t(arguments[Role::c]));
  }
  if (job.buffered) framework.copy(out, result);
  return out ? nb::object() : result;
}

namespace {

void read_scalars(nb::handle scalars, Arguments& arguments) {
  const size_t count = nb::len(scalars);
  if (count > 0) arguments.alpha = read_scalar(scalars[0]);
  if (count > 1) arguments.beta = read_scalar(scalars[1]);
}

void read_views(nb::handle operands, nb::handle out, Arrays& arrays) {
  const auto add = [&](nb::handle view) {
    if (arrays.count == Arrays::kMost) throw std::logic_error("a call has too many arrays");
    const int index = arrays.count++;
    if (view.is_none()) return;
    read_view(view, arrays.each[index]);
    arrays.objects[index] = PyTuple_GET_ITEM(view.ptr(), 2);
  };
  for (nb::handle view : operands) add(view);
  add(out);
}

void check_views(const Routine& routine, nb::handle operands, nb::handle out) {
  Arrays arrays;
  read_views(operands, out, arrays);
  routine.job(arrays);
}

nb::object run_on_views(const Routine& routine, nb::handle adapter, nb::handle operands,
                        nb::handle out, nb::handle scalars, nb::handle instead) {
  Arrays arrays;
  read_views(operands, out, arrays);
  Arguments arguments;
  read_scalars(scalars, arguments);
  Framework in_python(adapter), *const native = framework_with(adapter);
  Framework& framework = native && native->is_ready() ? *native : in_python;
  const nb::object result =
      run_job(routine, *routine.job(arrays), framework, arrays, arguments, instead);
  return result ? result : nb::none();
}

// A plan that Python holds and runs by itself, as for one panel of a larger call.
class Runner {
 public:
  explicit Runner(nb::handle encoded) {
    const Recipe recipe = make_recipe(encoded, nullptr);
    Reader reader(recipe.numbers, recipe.kernels);
    plan_ = read_plan(reader);
    reader.finish();
  }

  bool run(nb::dict addresses, nb::handle scalars, nb::handle resources) const {
    Arguments arguments;
    for (const auto [role, address] : addresses) {
      if (uint64_t(read_integer(role)) >= uint64_t(Role::workspace)) throw nb::key_error();
      arguments[Role(read_integer(role))] = read_address(address);
    }
    read_scalars(scalars, arguments);
    Framework framework(resources);
    return run_plan(*plan_, arguments, framework);
  }

 private:
  std::shared_ptr<Plan> plan_;
};

nb::bytes record_lessons(nb::handle planner, nb::handle numbers) {
  std::vector<Number> inputs;
  for (nb::handle number : numbers) inputs.push_back({read_integer(number)});
  const auto recording = std::make_shared<Recording>(inputs);
  const OnLeaving close{*recording, Recording::State::closed};
  std::string lessons;
  recording->lessons = &lessons;
  nb::list symbols;
  for (size_t at = 0; at < inputs.size(); ++at) symbols.append(make_symbol(recording, at));
  const Recipe recipe = make_recipe(planner(threads_symbol(recording), symbols), recording.get());
  append_lesson(lessons, 0, recording->tape, recipe);
  return nb::bytes(lessons.data(), lessons.size());
}

bool views_may_overlap(nb::handle first, nb::handle second) {
  Array x, y;
  read_view(first, x), read_view(second, y);
  return may_overlap(x.data, x.layout, y.data, y.layout);
}

}  // namespace

void bind_routines(nb::module_& module) {
  const auto optional = [] { return nb::arg().none(); };
  nb::class_<Routine>(module, "Routine")
      .def(nb::init<nb::object>())
      .def("check", check_views, nb::arg(), optional())
      .def("run", run_on_views, nb::arg(), nb::arg(), optional(), nb::arg(), nb::arg());
  nb::class_<Runner>(module, "Runner").def(nb::init<nb::handle>()).def("run", &Runner::run);
  module.def("record_lessons", record_lessons);
  module.def("may_overlap", views_may_overlap);
  module.def("forget_jobs", [] { the_executor().forget(); });
  module.def("census", [] {
    const auto [jobs, tapes, bytes] = the_executor().census();
    return nb::make_tuple(jobs, tapes, bytes);
  });
}

}  // namespace tilewise::python
