// What DLPack has added around the tensor that nanobind declares.
#pragma once

#include <nanobind/ndarray.h>

#include "python/bindings.h"

namespace tilewise::python::dlpack {

using Tensor = nb::dlpack::dltensor;

struct Version {
  uint32_t major, minor;
};

struct VersionedTensor {
  Version version;
  void *manager, *deleter;
  uint64_t flags;
  Tensor tensor;
};

// The functions that a library's array class offers as `__dlpack_c_exchange_api__`.
struct ExchangeTable {
  Version version;
  const ExchangeTable* older;
  void *allocate, *export_managed, *import_managed;
  int (*view)(void* object, Tensor* tensor);  // It may be null.
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

inline constexpr int32_t kCpu = 1, kCuda = 2, kPinned = 3, kRocm = 10;
inline constexpr uint8_t kFloat8E4M3 = 10, kFloat8E5M2 = 12;

}  // namespace tilewise::python::dlpack
