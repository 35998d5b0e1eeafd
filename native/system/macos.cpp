// macOS places threads by itself, and has no affinity.
#include <pthread.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include "system/system.h"

namespace tilewise::system {
namespace {

// Zero if there is no such setting.
int setting(const char* name) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

// The performance cores. A call's tasks are of equal size, so it would wait for the slower cores.
int count_usable_cores() {
  static const int count = setting("hw.perflevel0.logicalcpu");
  return count;
}

CoreSet inherited_cores() { return {}; }

int current_core() { return -1; }

bool move_away_from(const CoreSet&) { return false; }

void name_this_thread(const char* name) { pthread_setname_np(name); }

void nap() { usleep(100); }

void on_fork(void (*before)(), void (*in_child)()) { pthread_atfork(before, nullptr, in_child); }

void ask_for_huge_pages(void*, size_t) {}

bool request_tiles() { return false; }

// Every Mac on Arm has them.
bool has_dot_products() { return true; }

}  // namespace tilewise::system
