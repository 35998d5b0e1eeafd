// A stack of its own for each of the GPU's threads, all on one thread of the host.
#pragma once

namespace sim {

class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  ~Fiber();

  // The first `resume` will call this, which must never return.
  void prepare(void (*body)());
  // Runs the fiber until it calls `suspend`.
  void resume();
  void suspend();

 private:
  char* stack_ = nullptr;
  void* saved_ = nullptr;
};

}  // namespace sim
