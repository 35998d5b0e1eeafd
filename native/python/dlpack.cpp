// Looks into DLPack's capsules, and leaves them to their own destructors. core/dlpack.py says why.
#include "python/dlpack.h"

#include <cstring>
#include <string>

namespace tilewise::python {
namespace {

struct Opened {
  dlpack::Tensor& tensor;
  uint64_t* flags;  // Null before version 1.
};

Opened open_capsule(nb::handle capsule) {
  const char* name = PyCapsule_GetName(capsule.ptr());
  if (PyErr_Occurred()) throw nb::python_error();
  void* contents = PyCapsule_GetPointer(capsule.ptr(), name);
  const std::string text = name ? name : "";
  if (text == "dltensor") return {*static_cast<dlpack::Tensor*>(contents), nullptr};
  if (text != "dltensor_versioned") {
    throw nb::type_error(
        ("__dlpack__ gave a capsule named '" + text + "', which is no unused tensor").c_str());
  }
  auto& versioned = *static_cast<dlpack::VersionedTensor*>(contents);
  if (const auto [major, minor] = versioned.version; major != 1) {
    const std::string version = std::to_string(major) + "." + std::to_string(minor);
    throw nb::type_error(("DLPack " + version + " is not supported, only 1.x").c_str());
  }
  return {versioned.tensor, &versioned.flags};
}

nb::tuple describe_capsule(nb::handle capsule) {
  const auto [tensor, flags] = open_capsule(capsule);
  std::vector<int64_t> strides;
  for (int axis = 0; tensor.strides && axis < tensor.ndim; ++axis) {
    // CuPy has divided negative strides as unsigned numbers, which this wrapping undoes.
    strides.push_back(uint64_t(tensor.strides[axis]) * (tensor.dtype.bits / 8));
  }
  return nb::make_tuple(uintptr_t(tensor.data) + tensor.byte_offset,
                        nb::make_tuple(tensor.device.device_type, tensor.device.device_id),
                        nb::make_tuple(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes),
                        python_shape({tensor.shape, tensor.shape + tensor.ndim}),
                        python_shape(strides), flags ? *flags : 0);
}

// A `type_code` of zero leaves the type as it is.
void relabel_capsule(nb::handle capsule, uintptr_t address, int32_t device_type, int32_t device,
                     uint8_t type_code, uint64_t more_flags) {
  const auto [tensor, flags] = open_capsule(capsule);
  tensor.data = reinterpret_cast<void*>(address);
  tensor.device = {device_type, device};
  if (type_code) tensor.dtype.code = type_code;
  if (flags) *flags |= more_flags;
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("describe_capsule", describe_capsule);
  module.def("relabel_capsule", relabel_capsule);
}

}  // namespace tilewise::python
