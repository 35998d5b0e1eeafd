// Keeps a daemon thread from crashing the process when Python shuts down.
//
// Older Pythons end such a thread with pthread_exit as soon as it asks for the GIL. That can happen
// in any Python code that the extension calls, such as a planner. glibc then unwinds the stack,
// so our destructors would run without the GIL, and a noexcept function would abort.
//
// The unwinder calls the C++ personality routine for each frame before it runs any code there. The
// linker sends the extension's frames here instead, where the thread waits for the process to end.
#include <unistd.h>
#include <unwind.h>

extern "C" {

using Personality = _Unwind_Reason_Code(int, _Unwind_Action, _Unwind_Exception_Class,
                                        _Unwind_Exception*, _Unwind_Context*);
Personality __real___gxx_personality_v0;

// `used` keeps it under link-time optimisation, which sees no caller.
[[gnu::used]] _Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                              _Unwind_Exception_Class kind,
                                                              _Unwind_Exception* exception,
                                                              _Unwind_Context* context) {
  while (actions & _UA_FORCE_UNWIND) pause();
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}
}
