// Working memory for one task. Each thread keeps its last block, as fresh pages cost more than a
// small product does.
#pragma once

#include <cstddef>

namespace tilewise {

class Scratch {
 public:
  static constexpr size_t kAlignment = 64;

  // Uninitialised. Throws std::bad_alloc.
  explicit Scratch(size_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  char* data() const { return data_; }

 private:
  char* data_;
  size_t capacity_;
};

}  // namespace tilewise
