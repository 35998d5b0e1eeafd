// The real cuBLAS behind a call.
//
// A process may hold two versions, each with handles of its own, and Python loads them where
// RTLD_NEXT does not look. So a function is sought first among the libraries that its caller links.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilewise::hook {

// One of cuBLAS's. Each is a static object.
struct Function {
  const char* name;
  std::atomic<int> slot{0};  // Its place in every Caller, from when it is first sought.
};

// A library or a program that calls cuBLAS.
class Caller {
 public:
  static Caller& at(const void* address);

  // Null if the process has no such function.
  template <class Pointer>
  Pointer find(Function& function) {
    void* known = addresses_[function.slot.load(std::memory_order_relaxed)];
    return reinterpret_cast<Pointer>(known ? known : seek(function));
  }

  bool is_cublas = false;  // Its calls serve one that has already been left to it.

 private:
  static constexpr int kSlots = 128;

  void* seek(Function& function);

  uintptr_t start_ = 0, size_ = 0;
  void* library_ = nullptr;
  Caller* next_ = nullptr;
  std::atomic<void*> addresses_[kSlots] = {};
};

}  // namespace tilewise::hook
