// For x86-64. swapcontext would make a system call at each switch, and take most of the time.
#include "machine/fiber.h"

#include <sys/mman.h>

#include <vector>

extern "C" void switch_stacks(void** save, void* restore);
asm(R"(
  .pushsection .text
switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace sim {
namespace {

constexpr size_t kStackBytes = 256 << 10, kStackFence = 4096;

std::vector<char*> spare_stacks;  // By their tops.
void* scheduler_stack;

char* new_stack() {
  static size_t count;
  auto* low = static_cast<char*>(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0));
  mprotect(low, kStackFence, PROT_NONE);
  return low + kStackBytes - ++count % 61 * 64;  // Or all would share a few sets of the cache.
}

}  // namespace

Fiber::~Fiber() {
  if (stack_) spare_stacks.push_back(stack_);
}

void Fiber::prepare(void (*body)()) {
  if (spare_stacks.empty()) spare_stacks.push_back(new_stack());
  stack_ = spare_stacks.back();
  spare_stacks.pop_back();
  void** top = reinterpret_cast<void**>(stack_);
  top[-1] = nullptr;  // The address to which `body` would return.
  top[-2] = reinterpret_cast<void*>(body);
  top[-3] = nullptr;  // Its caller's frame.
  saved_ = top - 8;
}

void Fiber::resume() { switch_stacks(&scheduler_stack, saved_); }
void Fiber::suspend() { switch_stacks(&saved_, scheduler_stack); }

}  // namespace sim
