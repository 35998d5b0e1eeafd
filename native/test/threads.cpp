#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "core/parallel.h"
#include "test/checks.h"

namespace tilewise::test {
namespace {

constexpr int kThreads = 3;

// Each task waits for the others to start, so one thread alone cannot finish in time.
bool tasks_meet() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::atomic<int> started{0}, met{0};
  parallel_for(kThreads, kThreads, [&](int64_t) {
    ++started;
    while (started < kThreads && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    met += started == kThreads;
  });
  return met == kThreads;
}

bool each_task_runs_once(int tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  parallel_for(kThreads, tasks, [&](int64_t task) { ++runs[task]; });
  return std::count(runs.begin(), runs.end(), 1) == tasks;
}

bool error_arrives(int failing_task) {
  try {
    parallel_for(kThreads, 10, [=](int64_t task) {
      if (task == failing_task) throw std::range_error("a task failed");
    });
  } catch (const std::range_error&) {
    return true;
  }
  return false;
}

}  // namespace

bool threads_pass() {
  std::atomic<bool> passes{tasks_meet()};
  // Where this thread has OpenMP's team, the others have the helpers.
  std::thread([&] { passes = passes && tasks_meet(); }).join();
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int round = 0; round < 30; ++round) {
        if (!each_task_runs_once(7 * round) || !error_arrives(round % 10)) passes = false;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  return passes;
}

}  // namespace tilewise::test
