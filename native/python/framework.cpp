#include "python/framework.h"

namespace tilewise::python {
namespace {

struct Registered {
  PyObject* array_class;
  Framework* framework;
};

// Few, so that looking through them is quickest.
std::vector<Registered>& frameworks = *new std::vector<Registered>;
std::vector<PyObject*>& option_classes = *new std::vector<PyObject*>;

bool has_only_integers(nb::handle value) {
  if (!PyTuple_CheckExact(value.ptr())) return false;
  for (nb::handle item : nb::borrow<nb::tuple>(value)) {
    if (!PyLong_CheckExact(item.ptr())) return false;
  }
  return true;
}

nb::object owner_and_address(nb::handle pair, char*& data) {
  data = read_address(pair[1]);
  return pair[0];
}

}  // namespace

nb::object Framework::empty(const std::vector<int64_t>& shape, Type type, int device, char*& data) {
  static const nb::handle name = interned("empty");
  return owner_and_address(adapter.attr(name)(python_shape(shape), python_type(type), device),
                           data);
}

nb::object Framework::empty_strided(const std::vector<int64_t>& shape,
                                    const std::vector<int64_t>& strides, Type type, int device,
                                    char*& data) {
  static const nb::handle name = interned("restrided");
  return adapter.attr(name)(empty(shape, type, device, data), python_shape(strides));
}

nb::object Framework::workspace(int64_t bytes, int device, char*& data) {
  static const nb::handle name = interned("workspace");
  return owner_and_address(adapter.attr(name)(bytes, device), data);
}

uintptr_t Framework::stream(int device) {
  static const nb::handle name = interned("stream");
  return uintptr_t(read_address(adapter.attr(name)(device)));
}

void Framework::mark_written(nb::handle object) {
  static const nb::handle name = interned("mark_written");
  adapter.attr(name)(object);
}

void Framework::copy(nb::handle target, nb::handle source) { adapter.attr("copy")(target, source); }

void register_framework(nb::handle array_class, Framework* framework) {
  frameworks.push_back({array_class.inc_ref().ptr(), framework});
}

Framework* framework_of(nb::handle object) {
  for (const Registered& each : frameworks) {
    if (each.array_class == object.type().ptr()) return each.framework;
  }
  return nullptr;
}

Framework* framework_with(nb::handle adapter) {
  for (const Registered& each : frameworks) {
    if (each.framework->adapter.is(adapter)) return each.framework;
  }
  return nullptr;
}

void register_option_class(nb::handle option_class) {
  option_classes.push_back(option_class.inc_ref().ptr());
}

bool is_constant_option(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyTuple_CheckExact(object)) {
    // (0, True) equals (0, 1), and only one of them is a tuple of axes.
    for (nb::handle item : nb::borrow<nb::tuple>(value)) {
      if (!PyLong_CheckExact(item.ptr()) && !has_only_integers(item)) return false;
    }
    return true;
  }
  if (value.is_none() || PyLong_Check(object) || PyUnicode_CheckExact(object)) return true;
  if (PyType_Check(object) || PyFloat_CheckExact(object)) return true;
  return std::any_of(option_classes.begin(), option_classes.end(), [&](PyObject* option_class) {
    return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(option_class));
  });
}

}  // namespace tilewise::python
