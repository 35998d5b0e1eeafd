#include "core/room.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <thread>

#include "core/helpers.h"
#include "core/scratch.h"

namespace tilewise {
namespace {

using namespace std::chrono_literals;

// Untouched memory, which counts against the limits but costs no pages.
class Mapping {
 public:
  ~Mapping() {
    if (data_ != MAP_FAILED) munmap(data_, bytes_);
  }

  bool map(size_t bytes, int access) {
    data_ = mmap(nullptr, bytes_ = bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    return data_ != MAP_FAILED;
  }

  void* data() const { return data_; }

 private:
  void* data_ = MAP_FAILED;
  size_t bytes_ = 0;
};

// Takes what a real thread would. It brings its stack, as glibc would keep one that it had made.
class TrialThread {
 public:
  bool reserve(size_t stack_bytes, size_t reserved_bytes) {
    return stack_.map(stack_bytes, PROT_READ | PROT_WRITE) &&
           (reserved_bytes == 0 || reserved_.map(reserved_bytes, PROT_NONE));
  }

  // It runs until `gate` is unlocked.
  bool start(size_t stack_bytes, std::mutex& gate) {
    gate_ = &gate;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    is_started_ = pthread_attr_setstack(&attributes, stack_.data(), stack_bytes) == 0 &&
                  pthread_create(&thread_, &attributes, run, this) == 0;
    pthread_attr_destroy(&attributes);
    return is_started_;
  }

  ~TrialThread() {
    if (!is_started_) return;
    pthread_join(thread_, nullptr);
    // A joined thread counts against the limits until Linux has removed it. A debugger may delay
    // that for long.
    const auto deadline = std::chrono::steady_clock::now() + 10ms;
    while (syscall(SYS_tgkill, getpid(), id_, 0) == 0) {
      if (std::chrono::steady_clock::now() > deadline) break;
      std::this_thread::yield();
    }
  }

 private:
  static void* run(void* argument) {
    auto& self = *static_cast<TrialThread*>(argument);
    self.id_ = syscall(SYS_gettid);
    const std::lock_guard lock(*self.gate_);
    return nullptr;
  }

  Mapping stack_, reserved_;
  std::mutex* gate_ = nullptr;
  pthread_t thread_{};
  long id_ = 0;
  bool is_started_ = false;
};

bool try_threads(int count, size_t stack_bytes, size_t reserved_bytes, bool starts_them) {
  std::mutex gate;
  const std::unique_ptr<TrialThread[]> threads(new (std::nothrow) TrialThread[count]);
  if (!threads) return false;
  const std::lock_guard lock(gate);
  for (int index = 0; index < count; ++index) {
    if (!threads[index].reserve(stack_bytes, reserved_bytes)) return false;
  }
  for (int index = 0; starts_them && index < count; ++index) {
    if (!threads[index].start(stack_bytes, gate)) return false;
  }
  return true;
}

bool is_limited(int resource) {
  rlimit limit;
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

size_t default_stack_bytes() {
  pthread_attr_t attributes;
  size_t bytes = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return bytes;
}

bool is_memory_capped() { return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA); }

bool has_room_for_stacks(int count, size_t stack_bytes, size_t reserved_bytes) {
  return try_threads(count, stack_bytes, reserved_bytes, false);
}

bool can_start_threads(int count, size_t stack_bytes, size_t reserved_bytes) {
  return try_threads(count, stack_bytes, reserved_bytes, true);
}

void prepare_thread() {
  thread_local bool is_prepared = false;
  if (is_prepared) return;
  is_prepared = true;
  // The thread-local variables of the scratch memory, and those that a `throw` uses.
  const Scratch nothing(0);
  [[maybe_unused]] const volatile int exceptions = std::uncaught_exceptions();
}

bool admit_caller() noexcept {
  // A key, unlike a thread-local variable, can be read without allocating.
  static const pthread_key_t admitted = [] {
    pthread_key_t key;
    return pthread_key_create(&key, nullptr) == 0 ? key : PTHREAD_KEYS_MAX;
  }();
  if (pthread_getspecific(admitted)) return true;
  // Enough even if each allocation takes a page, and too little for malloc to map it on its own.
  void* const volatile trial = std::malloc(32 << 10);
  if (!trial) return false;
  std::free(trial);
  prepare_thread();
  prepare_to_keep_the_team();
  pthread_setspecific(admitted, &admitted);
  return true;
}

}  // namespace tilewise
