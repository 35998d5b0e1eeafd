// Says what went wrong, and where. Signals and the compiler's checks become faults here.
#include <dlfcn.h>
#include <signal.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "machine/machine.h"

namespace sim {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};

std::string describe(Where where) {
  return where.file ? format(" at %s:%d", where.file, where.line) : "";
}

std::string describe_wait(const Thread& thread) {
  if (!thread.awaited) return "";
  return format(thread.awaited, thread.awaited_number) + describe(thread.where);
}

void on_signal(int number, siginfo_t* details, void* context) {
  if (!current) return void(signal(number, SIG_DFL));
  const auto* code = (char*)static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  Dl_info library{"?"};
  dladdr(code, &library);
  current->where = {};
  SIM_FAULT("%s at the address %p; for its line, run addr2line -Cfie %s %#tx",
            number == SIGSEGV ? "an access outside any allocation" : strsignal(number),
            details->si_addr, library.dli_fname, code - static_cast<char*>(library.dli_fbase));
}

}  // namespace

std::string format(const char* pattern, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(text, sizeof text, pattern, arguments);
  va_end(arguments);
  return text;
}

void fault(const std::string& what) {
  end_launch(format("fault in %s, block %u, thread %u", launch.kernel->name.c_str(),
                    current_block().index, current->index) +
             describe(current->where) + ": " + what);
}

std::string describe_waits(const Cluster& cluster) {
  std::string text;
  for (const auto& block : cluster.blocks) {
    for (unsigned first = 0, end; first < launch.threads; first = end) {
      const std::string wait = describe_wait(block->threads[first]);
      for (end = first; end < launch.threads && describe_wait(block->threads[end]) == wait;) ++end;
      text += format("\n  block %u, threads %u to %u ", block->index, first, end - 1);
      text += wait.empty() ? "have exited" : "wait for " + wait;
    }
    for (const auto& [offset, barrier] : block->mbarriers) {
      if (barrier.waiting.empty()) continue;
      text += format("\n  block %u, mbarrier %#x: phase %u lacks %d of %d arrivals, and %ld bytes",
                     block->index, offset, barrier.phase, barrier.pending, barrier.expected,
                     barrier.bytes);
    }
  }
  return text + "\n";
}

void catch_signals(bool is_on) {
  static struct sigaction others[std::size(kSignals)];
  struct sigaction ours = {};
  ours.sa_sigaction = on_signal, ours.sa_flags = SA_SIGINFO | SA_NODEFER;
  for (size_t i = 0; i < std::size(kSignals); ++i) {
    is_on ? sigaction(kSignals[i], &ours, &others[i]) : sigaction(kSignals[i], &others[i], nullptr);
  }
}

// Kernels are compiled with UBSan's checks, and call these in place of its library.
struct TypeMismatch {
  Where where;
  const void* type;
  u8 log_alignment;
};

extern "C" void __ubsan_handle_type_mismatch_v1_abort(const TypeMismatch* check, void* address) {
  current->where = check->where;
  SIM_FAULT("the address %p is misaligned: it must be a multiple of %d", address,
            1 << check->log_alignment);
}

extern "C" void __ubsan_handle_builtin_unreachable(const Where* where) {
  current->where = *where;
  SIM_FAULT("it has reached __builtin_unreachable");
}

}  // namespace sim
