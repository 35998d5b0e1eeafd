// A part of a planner that has tapes of its own. core/sizes.py says what for.
#include "executor/lesson.h"
#include "python/symbol.h"

namespace tilewise::python {
namespace {

// A subroutine's arguments: the numbers in them are its inputs, and the rest is their form.
struct Inputs {
  std::vector<Value> values;
  nb::list form;
  std::shared_ptr<Recording> recording;

  void read(nb::handle object) {
    if (PyTuple_Check(object.ptr())) {
      form.append(object.type());
      form.append(nb::len(object));
      for (nb::handle item : nb::borrow<nb::tuple>(object)) read(item);
    } else if (const std::optional<Value> value = value_of(object)) {
      form.append(value->number.is_real ? nb::handle(Py_NotImplemented) : nb::handle(Py_Ellipsis));
      values.push_back(*value);
      if (value->recording) recording = *value->recording;
    } else {
      form.append(object);
    }
  }
};

// The same arguments, with the inputs of another recording for their numbers.
nb::object with_symbols(nb::handle object, const std::shared_ptr<Recording>& recording,
                        Register& next) {
  if (!PyTuple_Check(object.ptr())) {
    return value_of(object) ? make_symbol(recording, next++) : nb::borrow(object);
  }
  nb::list items;
  for (nb::handle item : nb::borrow<nb::tuple>(object)) {
    items.append(with_symbols(item, recording, next));
  }
  return tuple_of_class(object.type(), items);
}

class Subroutine {
 public:
  explicit Subroutine(nb::object function) : function_(std::move(function)) {}

  nb::object call(nb::args arguments) {
    Inputs inputs;
    inputs.read(arguments);
    if (!inputs.recording) return function_(*arguments);

    std::vector<Number> numbers, results;
    for (const Value& value : inputs.values) numbers.push_back(value.number);
    const int64_t tree = tree_for(nb::tuple(inputs.form));
    if (!the_executor().replay_subroutine(tree, numbers, results)) {
      results = record(tree, arguments, std::move(numbers), *inputs.recording);
    }

    std::vector<Register> sources;
    for (const Value& value : inputs.values)
      sources.push_back(value.register_in(*inputs.recording));
    Register next = inputs.recording->tape.call(tree, sources, results);
    if (!returns_tuple_) return make_symbol(inputs.recording, next);
    nb::list symbols;
    for (size_t index = 0; index < results.size(); ++index) {
      symbols.append(make_symbol(inputs.recording, next++));
    }
    return nb::tuple(symbols);
  }

 private:
  int64_t tree_for(nb::handle form) {
    static int64_t trees_in_all = 0;
    const nb::int_ fresh(++trees_in_all);
    PyObject* found = PyDict_SetDefault(trees_.ptr(), form.ptr(), fresh.ptr());
    if (!found) throw nb::python_error();
    return read_integer(found);
  }

  std::vector<Number> record(int64_t tree, nb::handle arguments, std::vector<Number> numbers,
                             Recording& caller) {
    const auto recording = std::make_shared<Recording>(std::move(numbers));
    recording->lessons = caller.lessons;
    Register next = 0;
    const nb::object symbols = with_symbols(arguments, recording, next);
    caller.state = Recording::State::paused;
    const OnLeaving resume{caller, Recording::State::open};
    const OnLeaving close{*recording, Recording::State::closed};
    const nb::object returned = function_(*symbols);
    Recipe recipe = make_recipe(returned, recording.get());
    if (!count_) count_ = recipe.numbers.size(), returns_tuple_ = PyTuple_Check(returned.ptr());
    if (count_ != recipe.numbers.size() || count_ >= 64) {
      throw std::logic_error("a subroutine must always return as many numbers, under 64");
    }
    caller.tape.is_one_off |= recording->tape.is_one_off;
    std::vector<Number> results = recipe.numbers;
    if (caller.lessons) append_lesson(*caller.lessons, tree, recording->tape, recipe);
    the_executor().learn_subroutine(tree, recording->tape, std::move(recipe), recording->era);
    return results;
  }

  nb::object function_;
  nb::dict trees_;  // By the form of the arguments.
  size_t count_ = 0;
  bool returns_tuple_ = false;
};

}  // namespace

void bind_subroutines(nb::module_& module) {
  nb::class_<Subroutine>(module, "Subroutine")
      .def(nb::init<nb::object>())
      .def("__call__", &Subroutine::call);
}

}  // namespace tilewise::python
