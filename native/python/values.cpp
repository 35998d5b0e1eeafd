// Between the executor's structs and the classes of core/.
#include "python/bindings.h"

namespace tilewise::python {
namespace {

nb::handle item(nb::handle tuple, Py_ssize_t index) {
  PyObject* found = PyTuple_GetItem(tuple.ptr(), index);
  if (!found) throw nb::python_error();
  return found;
}

struct Classes {
  nb::handle types = imported("tilewise.core.dtypes", "BY_CODE");
  nb::handle encoding = imported("tilewise.core.view", "Encoding");
  nb::handle layout = imported("tilewise.core.view", "Layout");
  nb::handle view = imported("tilewise.core.view", "View");
};

// An import may let other threads run, so a static's own lock could deadlock with the GIL.
const Classes& classes() {
  static const Classes* found = nullptr;
  if (!found) found = new Classes;
  return *found;
}

}  // namespace

int64_t read_integer(nb::handle value) {
  const int64_t integer = PyLong_AsLongLong(value.ptr());
  if (integer == -1 && PyErr_Occurred()) throw nb::python_error();
  return integer;
}

char* read_address(nb::handle value) {
  void* address = PyLong_AsVoidPtr(value.ptr());
  if (!address && PyErr_Occurred()) throw nb::python_error();
  return static_cast<char*>(address);
}

Type read_type(nb::handle dtype) {
  static const nb::handle code = interned("code");
  return Type(read_integer(nb::getattr(dtype, code)));
}

Scalar read_scalar(nb::handle value) {
  if (!PyComplex_Check(value.ptr())) return {nb::cast<uint64_t>(value)};
  return {0, {PyComplex_RealAsDouble(value.ptr()), PyComplex_ImagAsDouble(value.ptr())}};
}

void read_view(nb::handle view, Array& array) {
  const nb::handle layout = item(view, 1), shape = item(layout, 0), strides = item(layout, 1);
  const nb::handle encoding = item(layout, 2);
  const auto flag = [&](int index) { return item(encoding, index).ptr() == Py_True; };
  array.data = read_address(item(view, 0));
  array.layout.encoding = {read_type(item(encoding, 0)), flag(1), flag(2), flag(3)};
  array.layout.device = int(read_integer(item(layout, 3)));
  array.layout.axes.clear();
  for (size_t axis = 0, rank = nb::len(shape); axis < rank; ++axis) {
    array.layout.axes.push_back(
        {read_integer(item(shape, axis)), read_integer(item(strides, axis))});
  }
}

nb::handle python_type(Type type) { return item(classes().types, int(type)); }

nb::object python_shape(const std::vector<int64_t>& shape) {
  nb::object sizes = checked(PyTuple_New(shape.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    PyTuple_SET_ITEM(sizes.ptr(), axis, checked(PyLong_FromLongLong(shape[axis])).release().ptr());
  }
  return sizes;
}

nb::object tuple_of_class(nb::handle type, nb::handle items) {
  return checked(PyTuple_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()),
                                     nb::make_tuple(items).ptr(), nullptr));
}

nb::object python_layout(const Array& array, nb::handle shape, nb::handle strides) {
  const auto& [type, swapped, conjugated, negated] = array.layout.encoding;
  const nb::object encoding = tuple_of_class(
      classes().encoding, nb::make_tuple(python_type(type), swapped, conjugated, negated));
  return tuple_of_class(classes().layout, nb::make_tuple(shape, strides, encoding,
                                                         array.layout.device, array.alignment()));
}

nb::object python_view(const Array& array, nb::handle shape, nb::handle strides, nb::handle owner) {
  const nb::object layout = python_layout(array, shape, strides);
  return tuple_of_class(classes().view, nb::make_tuple(uintptr_t(array.data), layout, owner));
}

}  // namespace tilewise::python
