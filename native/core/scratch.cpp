#include "core/scratch.h"

#include <new>
#include <utility>

namespace tilewise {
namespace {

constexpr size_t kMostKept = 16 << 20;
constexpr std::align_val_t kAligned{Scratch::kAlignment};

void release(char* data) { ::operator delete(data, kAligned); }

struct Spare {
  char* data = nullptr;
  size_t capacity = 0;
  ~Spare() { release(data); }
};

thread_local Spare spare;

}  // namespace

Scratch::Scratch(size_t bytes)
    : data_(std::exchange(spare.data, nullptr)), capacity_(std::exchange(spare.capacity, 0)) {
  if (capacity_ >= bytes) return;
  release(data_);
  data_ = static_cast<char*>(::operator new(bytes, kAligned));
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
  release(data_);
}

}  // namespace tilewise
