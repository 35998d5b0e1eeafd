#include "core/scratch.h"

#include <cstdlib>
#include <new>
#include <utility>

namespace tilewise {
namespace {

constexpr size_t kMostKept = 16 << 20;

struct Spare {
  char* data = nullptr;
  size_t capacity = 0;
  ~Spare() { std::free(data); }
};

thread_local Spare spare;

}  // namespace

Scratch::Scratch(size_t bytes)
    : data_(std::exchange(spare.data, nullptr)), capacity_(std::exchange(spare.capacity, 0)) {
  if (capacity_ >= bytes) return;
  std::free(data_);
  void* fresh = nullptr;
  if (posix_memalign(&fresh, kAlignment, bytes) != 0) throw std::bad_alloc();
  data_ = static_cast<char*>(fresh);
  capacity_ = bytes;
}

Scratch::~Scratch() {
  // Under AddressSanitizer every block is fresh, so that its end is guarded.
#if !defined(__SANITIZE_ADDRESS__)
  if (capacity_ > spare.capacity && capacity_ <= kMostKept) {
    std::swap(data_, spare.data);
    std::swap(capacity_, spare.capacity);
  }
#endif
  std::free(data_);
}

}  // namespace tilewise
