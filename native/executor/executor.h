// Finds the job for a call, without a planner if one has seen a call of the same class.
//
// A class is a routine with the types, devices, ranks and alignments of its arrays. Each class has
// a tree of the tapes (tape.h) that its planner has recorded, and replaying those gives the job for
// new sizes in microseconds. The latest jobs are kept too. Both stores have a fixed size, and drop
// entries at random, so a loop that outgrows one slows down gradually.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "executor/plan.h"

namespace tilewise::executor {

// What a planner is told besides the arrays.
using Numbers = InlineVector<int64_t, 12>;

// All that a job may depend on, but for the number of threads.
class Key {
 public:
  // A routine is an operation with its options. The caller gives each a number of its own.
  // `refusals` counts the call's plans that have found no room for their workspace.
  Key(int64_t routine, const Numbers& numbers, int refusals = 0);

  // Null stands for an array that the call lacks.
  void add(const Array* array);

  uint64_t hash() const;

  InlineVector<int64_t, 24> signature;  // The class.
  InlineVector<int64_t, 48> inputs;     // To the planner: the numbers, and each size and stride.
};

// As `encode_job` in core/plan.py writes it.
struct Job {
  Job(Reader& in, int threads);

  std::vector<int64_t> shape;    // Of the result.
  std::vector<int64_t> strides;  // Of a dense result that is not row-major; else none.
  Type dtype;
  int home;       // The device where the result lives.
  bool buffered;  // The plan writes to a temporary, which is then copied to the output.
  bool reads_result;
  bool writes_output;       // The plan writes to the last array itself, so its framework is told.
  std::vector<Role> roles;  // Of the operands.
  // What is touched of each operand and of the result, where the arrays are only flat memory.
  std::vector<Layout> footprints;
  std::unique_ptr<Plan> plan;  // Null if the caller must see to the work.
  int threads;                 // That the plan is for; zero if it is the same for any number.
};

// run(plan) returns false if it leaves the work to a leaner plan. job_after(refusals) finds that.
template <class Run, class JobAfter>
void run_first_that_fits(const Job& job, Run run, JobAfter job_after) {
  if (run(*job.plan)) return;
  for (int refusals = 1; !run(*job_after(refusals)->plan);) ++refusals;
}

class Executor {
 public:
  struct Census {
    size_t jobs, tapes, tape_bytes;
  };

  // Null if a planner must be asked.
  std::shared_ptr<const Job> find(const Key& key);
  // Takes a planner's answer, for which it began in this `era`.
  std::shared_ptr<const Job> learn(const Key& key, const Tape& tape, Recipe recipe, int64_t era);

  // The same for a part of a planner that has a tree of its own.
  bool replay_subroutine(int64_t tree, const std::vector<Number>& inputs,
                         std::vector<Number>& results);
  void learn_subroutine(int64_t tree, const Tape& tape, Recipe recipe, int64_t era);

  // For when a setting changes that planners depend on. It starts a new era.
  void forget();
  int64_t era() const { return era_; }

  Census census();

 private:
  static constexpr size_t kSets = 1024, kWays = 4, kReplaysPerEviction = 7;
  static constexpr size_t kMostTapeBytes = 16 << 20;

  struct Entry {
    uint64_t hash = 0;
    std::vector<int64_t> key;
    std::shared_ptr<const Job> job;
  };

  // Orders the classes, and takes a Key's signature without a copy.
  struct InOrder {
    using is_transparent = void;
    template <class X, class Y>
    bool operator()(const X& x, const Y& y) const {
      return std::lexicographical_compare(x.begin(), x.end(), y.begin(), y.end());
    }
  };

  Entry* entry_with(const Key& key, uint64_t hash);
  void keep(const Key& key, uint64_t hash, std::shared_ptr<const Job> job, bool may_evict);
  void fill_in(const Recipe& recipe, std::vector<Number>& numbers) const;
  void grow(Tree& tree, const Tape& tape, Recipe recipe);
  template <class Trees>
  void prune(Trees& trees);

  std::mutex guard_;  // Never held while a planner runs.
  std::atomic<int64_t> era_{0};
  std::vector<Entry> entries_;
  std::map<std::vector<int64_t>, Tree, InOrder> classes_;
  Subroutines subroutines_;
  size_t tape_bytes_ = 0;
  Machine machine_{&subroutines_, {}};
  std::vector<Number> numbers_;
  std::minstd_rand random_;
};

}  // namespace tilewise::executor
