// Windows has no fork, and a new thread gets the affinity of the process.
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "system/system.h"

namespace tilewise::system {

// Of the process's own group of processors, which has at most 64.
int count_usable_cores() {
  DWORD_PTR ours, all;
  return GetProcessAffinityMask(GetCurrentProcess(), &ours, &all) ? __builtin_popcountll(ours) : 0;
}

CoreSet inherited_cores() { return {}; }

int current_core() { return -1; }

bool move_away_from(const CoreSet&) { return false; }

void name_this_thread(const char* name) {
  wchar_t wide[32];
  if (MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, ARRAYSIZE(wide))) {
    SetThreadDescription(GetCurrentThread(), wide);
  }
}

// The shortest sleep may last 15 ms.
void nap() { SwitchToThread(); }

void on_fork(void (*)(), void (*)()) {}

void ask_for_huge_pages(void*, size_t) {}

// If Windows knows of them, it grants them at their first use.
bool request_tiles() {
  constexpr int kTileData = 18;
  return GetEnabledXStateFeatures() >> kTileData & 1;
}

bool has_dot_products() { return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE); }

}  // namespace tilewise::system
