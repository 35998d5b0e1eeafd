// NumPy's arrays, through its C interface.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include "python/framework.h"
// It must follow Python's header.
#include <numpy/arrayobject.h>

namespace tilewise::python {
namespace {

class NumPy : public Framework {
 public:
  using Framework::Framework;

  bool read(nb::handle object, bool writes, Array& array) override {
    auto* source = reinterpret_cast<PyArrayObject*>(object.ptr());
    if (writes && !PyArray_ISWRITEABLE(source)) return false;
    if (!read_encoding(PyArray_DESCR(source), array.layout.encoding)) return false;
    array.data = PyArray_BYTES(source);
    for (int axis = 0; axis < PyArray_NDIM(source); ++axis) {
      array.layout.axes.push_back({PyArray_DIM(source, axis), PyArray_STRIDE(source, axis)});
    }
    return true;
  }

  nb::object empty(const std::vector<int64_t>& shape, Type type, int, char*& data) override {
    return empty_strided(shape, {}, type, kHost, data);
  }

  nb::object empty_strided(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides,
                           Type type, int, char*& data) override {
    nb::handle& dtype = dtypes_[int(type)];
    if (!dtype) dtype = numpy_dtype_(python_type(type)).release();
    static_assert(sizeof(npy_intp) == sizeof(int64_t));
    nb::object result = checked(PyArray_NewFromDescr(
        &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype.inc_ref().ptr()), int(shape.size()),
        reinterpret_cast<const npy_intp*>(shape.data()),
        reinterpret_cast<const npy_intp*>(strides.empty() ? nullptr : strides.data()), nullptr, 0,
        nullptr));
    data = PyArray_BYTES(reinterpret_cast<PyArrayObject*>(result.ptr()));
    return result;
  }

  void mark_written(nb::handle) override {}

  nb::object scalar(nb::object result) override {
    return checked(PyArray_Return(reinterpret_cast<PyArrayObject*>(result.release().ptr())));
  }

 private:
  // Python is asked once for each of NumPy's type numbers.
  bool read_encoding(PyArray_Descr* dtype, Encoding& encoding) {
    const size_t number = dtype->type_num;
    if (number >= std::size(types_) || PyDataType_HASFIELDS(dtype)) return false;
    if (!types_[number]) {
      const nb::object found =
          nb::steal(PyObject_CallOneArg(encoding_of_.ptr(), reinterpret_cast<PyObject*>(dtype)));
      if (!found && !PyErr_ExceptionMatches(PyExc_TypeError)) throw nb::python_error();
      if (!found) return PyErr_Clear(), false;
      types_[number] = 1 + int(read_type(found[0]));
    }
    encoding = {Type(types_[number] - 1), !PyArray_ISNBO(dtype->byteorder)};
    return true;
  }

  const nb::handle encoding_of_ = imported("tilewise.core.numpy_types", "encoding_of");
  const nb::handle numpy_dtype_ = imported("tilewise.core.numpy_types", "numpy_dtype");
  uint8_t types_[NPY_USERDEF + 256] = {};  // One more than the Type; zero if it is not known.
  nb::handle dtypes_[int(Type::float8_e5m2) + 1];
};

uintptr_t array_address(nb::handle array) {
  if (!PyArray_Check(array.ptr())) throw nb::type_error("expected an ndarray");
  return uintptr_t(PyArray_BYTES(reinterpret_cast<PyArrayObject*>(array.ptr())));
}

nb::handle as_object(PyTypeObject& type) { return reinterpret_cast<PyObject*>(&type); }

}  // namespace

nb::object numpy_item(nb::handle value) {
  PyObject* const object = value.ptr();
  if (!PyArray_IsScalar(object, Number) || PyArray_IsScalar(object, Timedelta)) return {};
  // A subclass may have arithmetic of its own.
  if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE)) return {};
  return value.attr("item")();
}

void bind_numpy(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  register_option_class(as_object(PyArrayDescr_Type));
  register_option_class(as_object(PyIntegerArrType_Type));
  module.def("array_address", array_address);
  module.def("read_numpy_natively", [](nb::handle adapter) {
    register_framework(as_object(PyArray_Type), new NumPy(adapter));
  });
}

}  // namespace tilewise::python
