// PyTorch's tensors, through DLPack's exchange table and a few of its functions that are in C++.
// frameworks/torch/native.py names those.
#include <optional>

#include "executor/runtime.h"
#include "python/dlpack.h"
#include "python/framework.h"
#include "system/system.h"

namespace tilewise::python {
namespace {

// As NumPy does for its own arrays. Faults on small pages can take longer than computing a result.
void ask_for_huge_pages(char* data, const std::vector<int64_t>& shape, Type type) {
  constexpr uintptr_t kHugePage = 2 << 20;
  uintptr_t bytes = size_of(type);
  for (const int64_t size : shape) bytes *= size;
  if (bytes < 2 * kHugePage) return;
  const uintptr_t skipped = -uintptr_t(data) % kHugePage;
  system::ask_for_huge_pages(data + skipped, (bytes - skipped) / kHugePage * kHugePage);
}

std::optional<Type> type_of(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto among = [&](Type first, Type last) -> std::optional<Type> {
    for (Type type = first; type <= last; type = Type(int(type) + 1)) {
      if (8 * size_of(type) == dtype.bits && dtype.lanes == 1) return type;
    }
    return {};
  };
  if (dtype.code == dlpack::kFloat8E4M3) return among(Type::float8_e4m3, Type::float8_e4m3);
  if (dtype.code == dlpack::kFloat8E5M2) return among(Type::float8_e5m2, Type::float8_e5m2);
  // clang-format off
  switch (Code(dtype.code)) {
    case Code::Bool: return among(Type::boolean, Type::boolean);
    case Code::Int: return among(Type::int8, Type::int64);
    case Code::UInt: return among(Type::uint8, Type::uint64);
    case Code::Float: return among(dtype.bits > 16 ? Type::float32 : Type::float16, Type::float64);
    case Code::Bfloat: return among(Type::bfloat16, Type::bfloat16);
    case Code::Complex: return among(Type::complex64, Type::complex128);
    default: return {};
  }
  // clang-format on
}

// A tensor on another kind of GPU is left to the adapter, which refuses it.
int32_t gpu_type() { return uses_hip() ? dlpack::kRocm : dlpack::kCuda; }

bool says_yes(nb::handle question) {
  return is_truthy(checked(PyObject_CallNoArgs(question.ptr())));
}

bool says_yes(nb::handle object, nb::handle method) {
  return is_truthy(checked(PyObject_CallMethodNoArgs(object.ptr(), method.ptr())));
}

class PyTorch : public Framework {
 public:
  PyTorch(nb::handle adapter, const dlpack::ExchangeTable& table, nb::handle calls)
      : Framework(adapter),
        table_(table),
        watchers_(calls.attr("watchers")),
        forward_mode_(calls.attr("forward_mode")),
        is_grad_enabled_(calls.attr("is_grad_enabled")),
        is_inference_mode_enabled_(calls.attr("is_inference_mode_enabled")),
        increment_version_(calls.attr("increment_version")),
        dtypes_(calls.attr("dtypes")),
        empty_on_host_(calls.attr("empty_on_host")),
        empty_on_gpu_(calls.attr("empty_on_gpu")),
        current_gpu_(calls.attr("current_gpu")) {}

  bool is_ready() override {
    for (nb::handle watcher : nb::borrow<nb::tuple>(watchers_)) {
      if (says_yes(watcher)) return false;
    }
    return read_integer(nb::getattr(forward_mode_, current_level_)) < 0;
  }

  bool read(nb::handle tensor, bool writes, Array& array) override {
    if (is_truthy(nb::getattr(tensor, requires_grad_)) && says_yes(is_grad_enabled_)) return false;
    if (writes && says_yes(tensor, is_inference_) && !says_yes(is_inference_mode_enabled_)) {
      return false;
    }
    if (says_yes(tensor, is_neg_)) return false;
    // It fails for a sparse or nested tensor, and for one with no memory.
    dlpack::Tensor view;
    if (table_.view(tensor.ptr(), &view) != 0) return PyErr_Clear(), false;
    const std::optional<Type> type = type_of(view.dtype);
    const int32_t place = view.device.device_type;
    if (!type || (place != dlpack::kCpu && place != gpu_type())) return false;
    // DLPack is told that int4 and its like are bytes.
    if (size_of(*type) == 1 && !nb::getattr(tensor, dtype_).is(torch_dtype(*type))) return false;
    array.data = static_cast<char*>(view.data) + view.byte_offset;
    array.layout.device = place == dlpack::kCpu ? kHost : view.device.device_id;
    bool is_empty = false;
    for (int axis = 0; axis < view.ndim; ++axis) {
      const int64_t stride = uint64_t(view.strides[axis]) * size_of(*type);
      array.layout.axes.push_back({view.shape[axis], stride});
      is_empty |= view.shape[axis] == 0;
    }
    const bool conjugated = kind(*type) == Kind::complex && says_yes(tensor, is_conj_);
    array.layout.encoding = {*type, false, conjugated, false};
    return view.data || is_empty;
  }

  nb::object empty(const std::vector<int64_t>& shape, Type type, int device, char*& data) override {
    return empty_strided(shape, {}, type, device, data);
  }

  nb::object empty_strided(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides,
                           Type type, int device, char*& data) override {
    const nb::object tensor = allocate(shape, strides, type, device);
    dlpack::Tensor view;
    if (!tensor || table_.view(tensor.ptr(), &view) != 0) {
      PyErr_Clear();
      if (strides.empty()) return Framework::empty(shape, type, device, data);
      return Framework::empty_strided(shape, strides, type, device, data);
    }
    data = static_cast<char*>(view.data) + view.byte_offset;
    if (device == kHost) ask_for_huge_pages(data, shape, type);
    return tensor;
  }

  nb::object workspace(int64_t bytes, int device, char*& data) override {
    return empty({bytes}, Type::uint8, device, data);
  }

  uintptr_t stream(int device) override {
    void* stream = nullptr;
    if (table_.current_stream(gpu_type(), device, &stream) != 0) throw nb::python_error();
    return uintptr_t(stream);
  }

  void mark_written(nb::handle tensor) override { increment_version_(nb::make_tuple(tensor)); }

 private:
  nb::handle torch_dtype(Type type) const { return PyTuple_GET_ITEM(dtypes_.ptr(), int(type)); }

  // Null where the adapter must: on a GPU that is not the current one, or to word an error.
  nb::object allocate(const std::vector<int64_t>& shape, const std::vector<int64_t>& given,
                      Type type, int device) {
    if (device != kHost && device != read_integer(current_gpu_())) return {};
    const nb::object strides = checked(PyTuple_New(shape.size()));
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0;) {
      const int64_t own = given.empty() ? stride : given[axis] / size_of(type);
      PyTuple_SET_ITEM(strides.ptr(), axis, checked(PyLong_FromLongLong(own)).release().ptr());
      if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride)) return {};
    }
    const nb::object sizes = python_shape(shape);
    PyObject* const arguments[] = {sizes.ptr(), strides.ptr(), torch_dtype(type).ptr()};
    const nb::handle empty = device == kHost ? empty_on_host_ : empty_on_gpu_;
    const nb::object tensor = nb::steal(PyObject_Vectorcall(empty.ptr(), arguments, 3, nullptr));
    if (!tensor && !PyErr_ExceptionMatches(PyExc_RuntimeError)) throw nb::python_error();
    return tensor;
  }

  const dlpack::ExchangeTable& table_;
  const nb::object watchers_, forward_mode_, is_grad_enabled_, is_inference_mode_enabled_;
  const nb::object increment_version_, dtypes_, empty_on_host_, empty_on_gpu_, current_gpu_;
  const nb::handle current_level_ = interned("_current_level");
  const nb::handle requires_grad_ = interned("requires_grad"), dtype_ = interned("dtype");
  const nb::handle is_inference_ = interned("is_inference");
  const nb::handle is_neg_ = interned("is_neg"), is_conj_ = interned("is_conj");
};

void read_torch_natively(nb::handle adapter, nb::handle calls) {
  const auto* table = static_cast<const dlpack::ExchangeTable*>(
      PyCapsule_GetPointer(calls.attr("exchange_table").ptr(), "dlpack_exchange_api"));
  if (!table) throw nb::python_error();
  while (table && table->version.major != 1) table = table->older;
  if (!table || !table->view) return;
  auto* framework = new PyTorch(adapter, *table, calls);
  for (nb::handle each : calls.attr("tensor_classes")) register_framework(each, framework);
  for (nb::handle each : calls.attr("option_classes")) register_option_class(each);
}

}  // namespace

void bind_torch(nb::module_& module) { module.def("read_torch_natively", read_torch_natively); }

}  // namespace tilewise::python
