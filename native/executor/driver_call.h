// Calls into a GPU's driver, which is opened at run time so that nothing links to it.
#pragma once

#include <dlfcn.h>

#include <string>

#include "executor/runtime.h"

namespace tilewise::executor {

using Handle = void*;

constexpr int kOutOfMemory = 2;  // CUDA and HIP number their statuses alike.

inline void* open_driver(const char* name, const std::string& maker) {
  if (void* library = dlopen(name, RTLD_NOW)) return library;
  throw DeviceError("no usable " + maker + " GPU (" + dlerror() + ")");
}

template <class Function>
Function* find_call(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// One function of the driver. It returns a status.
template <class... Parameters>
struct Call {
  int (*function)(Parameters...);

  Call(void* library, const char* name) : function(find_call<int(Parameters...)>(library, name)) {}

  int operator()(Parameters... parameters) const {
    constexpr int kNotSupported = 801;
    return function ? function(parameters...) : kNotSupported;
  }
};

}  // namespace tilewise::executor
