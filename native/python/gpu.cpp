// Kernels and memory on a GPU, and the arrays of `to_device`, which live in that memory.
#include "python/gpu.h"

#include <optional>

#include "executor/memory.h"
#include "python/framework.h"

namespace tilewise::python {
namespace {

// Memory on a GPU, which is freed when this is dropped.
class Block {
 public:
  Block(int64_t bytes, int device, uintptr_t stream) {
    without_gil([&] { memory.emplace(bytes, device, stream); });
  }
  Block(const Block&) = delete;

  ~Block() { Py_IsInitialized() ? free() : memory->abandon(); }

  void free() {
    if (!memory->free_at_once()) without_gil([&] { memory->free(); });
  }

  std::optional<Allocation> memory;
};

class DeviceArrays : public Framework {
 public:
  DeviceArrays(nb::handle adapter, nb::handle array_class)
      : Framework(adapter), array_class_(nb::borrow(array_class)) {}

  bool read(nb::handle object, bool, Array& array) override {
    read_view(nb::getattr(object, view_), array);
    return true;
  }

  nb::object empty(const std::vector<int64_t>& shape, Type type, int device, char*& data) override {
    if (device == kHost) return Framework::empty(shape, type, device, data);
    std::vector<int64_t> strides(shape.size());
    int64_t stride = size_of(type);
    for (size_t axis = shape.size(); axis-- > 0;) {
      strides[axis] = stride;
      stride = uint64_t(stride) * std::max<int64_t>(shape[axis], 1);
    }
    return empty_strided(shape, strides, type, device, data);
  }

  nb::object empty_strided(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides,
                           Type type, int device, char*& data) override {
    if (device == kHost) return Framework::empty_strided(shape, strides, type, device, data);
    uint64_t bytes = size_of(type);
    for (const int64_t size : shape) bytes *= size;
    const nb::object block = workspace(bytes, device, data);
    Array array;
    array.data = data, array.layout.encoding = {type}, array.layout.device = device;
    nb::object result =
        checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(array_class_.ptr()), 0));
    nb::setattr(result, view_,
                python_view(array, python_shape(shape), python_shape(strides), block));
    return result;
  }

  nb::object workspace(int64_t bytes, int device, char*& data) override {
    nb::object block = nb::type<Block>()(bytes, device, 0);
    data = nb::inst_ptr<Block>(block)->memory->address();
    return block;
  }

  uintptr_t stream(int) override { return 0; }
  void mark_written(nb::handle) override {}

  void share(nb::handle object) override {
    nb::cast<Block&>(nb::getattr(object, view_)[2]).memory->is_shared = true;
  }

 private:
  const nb::object array_class_;
  const nb::handle view_ = interned("_view");
};

void load(LoadedKernel* self, int device, nb::bytes binary, const char* name, int shared_memory) {
  const char* code = binary.c_str();
  std::shared_ptr<GpuKernel> kernel;
  without_gil([&] { kernel = std::make_shared<GpuKernel>(device, code, name, shared_memory); });
  new (self) LoadedKernel{std::move(kernel)};
}

uintptr_t pool_of(int device) {
  const CurrentDevice current(device);
  return runtime().pool(device);
}

}  // namespace

LoadedKernel::~LoadedKernel() {
  if (kernel->is_released && Py_IsInitialized()) without_gil([&] { kernel.reset(); });
}

void bind_gpu(nb::module_& module) {
  nb::class_<LoadedKernel>(module, "LoadedKernel")
      .def("__init__", load)
      .def("release", [](LoadedKernel& self) { self.kernel->is_released = true; });
  nb::class_<Block>(module, "Block")
      .def(nb::init<int64_t, int, uintptr_t>())
      .def_prop_ro("address", [](Block& self) { return uintptr_t(self.memory->address()); })
      .def("share", [](Block& self) { self.memory->is_shared = true; })
      .def("free", &Block::free);
  module.def("use_hip", [](nb::bytes path) { use_hip(path.c_str()); });
  module.def("pool", pool_of);
  module.def("free_retired_memory",
             [](int device) { without_gil([&] { free_retired_memory(device); }); });
  module.def("devices_with_memory", [] {
    nb::list devices;
    for (int device : devices_with_memory()) devices.append(device);
    return devices;
  });
  module.def("read_device_arrays_natively", [](nb::handle adapter, nb::handle array_class) {
    register_framework(array_class, new DeviceArrays(adapter, array_class));
  });
}

}  // namespace tilewise::python
