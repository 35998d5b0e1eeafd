#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "core/parallel.h"
#include "python/bindings.h"
#include "system/system.h"

namespace tilewise::python {
namespace {

thread_local PyThreadState* released_state = nullptr;

// The one that runs signal handlers. Zero until it is known.
std::atomic<unsigned long> main_thread{0};

void note_main_thread() { main_thread = PyThread_get_thread_ident(); }

void take_gil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // At exit Python ends a daemon thread by unwinding it, which would abort the process here.
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

bool handler_raised() {
  if (!released_state) return false;
  // On macOS and Windows, Python would end a daemon thread here with no unwinding, while helpers
  // still use its stack.
  if (main_thread && main_thread != PyThread_get_thread_ident()) return false;
  PyThreadState* state = std::exchange(released_state, nullptr);
  take_gil(state);
  const bool raised = PyErr_CheckSignals() != 0;
  released_state = PyEval_SaveThread();
  return raised;
}

}  // namespace

void install_interrupt_poll() {
  Py_AddPendingCall([](void*) { return note_main_thread(), 0; }, nullptr);
  system::on_fork(nullptr, note_main_thread);
  set_interrupt_poll(handler_raised);
}

void run_without_gil(void (*work)(const void*), const void* context) {
  std::exception_ptr error;
  released_state = PyEval_SaveThread();
  try {
    work(context);
  } catch (...) {
    error = std::current_exception();
  }
  take_gil(std::exchange(released_state, nullptr));
  if (!error) return;
  if (PyErr_Occurred()) throw nb::python_error();
  std::rethrow_exception(error);
}

}  // namespace tilewise::python
