#include "executor/executor.h"

#include <iterator>

#include "core/threads.h"

namespace tilewise::executor {

Key::Key(int64_t routine, const Numbers& numbers, int refusals) {
  // A tape finds its inputs by position, so all calls of a class must have as many.
  signature.push_back(routine), signature.push_back(numbers.size() | int64_t{refusals} << 32);
  for (int64_t number : numbers) inputs.push_back(number);
}

void Key::add(const Array* array) {
  if (!array) return signature.push_back(0);
  int64_t word = array->alignment();
  if (!array->is_bare) {
    const auto& [type, swapped, conjugated, negated] = array->layout.encoding;
    word |= swapped << 5 | conjugated << 6 | negated << 7 | (int(type) + 1) << 8;
    word |= int64_t(uint32_t(array->layout.device - kHost) & 0xffffff) << 16;
    word |= int64_t(array->layout.axes.size()) << 40;
    // Frameworks differ in the stride of an axis that has no second element, and it never matters.
    for (const auto [size, stride] : array->layout.axes) {
      inputs.push_back(size), inputs.push_back(size > 1 ? stride : 0);
    }
  }
  signature.push_back(word);
}

uint64_t Key::hash() const {
  uint64_t hash = 0;
  const auto mix = [&](int64_t word) {
    hash = ((hash << 27 | hash >> 37) ^ uint64_t(word)) * 0x9e3779b97f4a7c15;
  };
  std::for_each(signature.begin(), signature.end(), mix);
  std::for_each(inputs.begin(), inputs.end(), mix);
  return hash ^ hash >> 32;
}

namespace {

Layout read_footprint(Reader& in) {
  Layout layout;
  layout.encoding.type = in.as<Type>();
  for (int64_t count = in.integer(); count > 0; --count) {
    layout.axes.push_back({in.integer(), in.integer()});
  }
  return layout;
}

std::shared_ptr<const Job> read_job(const std::vector<Number>& numbers, const Recipe& recipe,
                                    int threads) {
  Reader reader(numbers, recipe.kernels);
  auto job = std::make_shared<const Job>(reader, threads);
  reader.finish();
  return job;
}

}  // namespace

Job::Job(Reader& in, int threads)
    : shape(in.list([](Reader& in) { return in.integer(); })),
      strides(in.list([](Reader& in) { return in.integer(); })),
      dtype(in.as<Type>()),
      home(in.as<int>()),
      buffered(in.flag()),
      reads_result(in.flag()),
      writes_output(in.flag()),
      roles(in.list([](Reader& in) { return in.as<Role>(); })),
      footprints(in.list(read_footprint)),
      plan(in.flag() ? read_plan(in) : nullptr),
      threads(threads) {}

Executor::Entry* Executor::entry_with(const Key& key, uint64_t hash) {
  if (entries_.empty()) return nullptr;
  Entry* const set = &entries_[hash % kSets * kWays];
  for (Entry* entry = set; entry < set + kWays; ++entry) {
    if (entry->hash != hash || entry->key.size() != key.signature.size() + key.inputs.size()) {
      continue;
    }
    const int64_t* words = entry->key.data();
    if (std::equal(key.signature.begin(), key.signature.end(), words) &&
        std::equal(key.inputs.begin(), key.inputs.end(), words + key.signature.size())) {
      return entry;
    }
  }
  return nullptr;
}

void Executor::keep(const Key& key, uint64_t hash, std::shared_ptr<const Job> job, bool may_evict) {
  Entry* entry = entry_with(key, hash);
  if (!entry) {
    entries_.resize(kSets * kWays);
    Entry* const set = &entries_[hash % kSets * kWays];
    entry = std::find_if(set, set + kWays, [](const Entry& each) { return !each.job; });
    if (entry == set + kWays) {
      if (!may_evict) return;
      entry = set + random_() % kWays;
    }
    entry->job = nullptr;
    entry->key.assign(key.signature.begin(), key.signature.end());
    entry->key.insert(entry->key.end(), key.inputs.begin(), key.inputs.end());
    entry->hash = hash;
  }
  entry->job = std::move(job);
}

void Executor::fill_in(const Recipe& recipe, std::vector<Number>& numbers) const {
  numbers = recipe.numbers;
  for (const auto [position, source] : recipe.blanks) {
    numbers[position].bits = machine_.registers[source];
  }
}

std::shared_ptr<const Job> Executor::find(const Key& key) {
  const uint64_t hash = key.hash();
  const std::lock_guard lock(guard_);
  if (const Entry* entry = entry_with(key, hash); entry && entry->job) {
    if (!entry->job->threads || entry->job->threads == thread_count()) return entry->job;
  }
  const auto tree = classes_.find(key.signature);
  if (tree == classes_.end()) return nullptr;
  std::copy(key.inputs.begin(), key.inputs.end(), machine_.frame(0, key.inputs.size()));
  machine_.threads_read = 0;
  const Recipe* recipe = tree->second.replay(machine_, 0);
  if (!recipe) return nullptr;
  fill_in(*recipe, numbers_);
  std::shared_ptr<const Job> job = read_job(numbers_, *recipe, machine_.threads_read);
  // If each took a place, a loop that outgrows the store would evict its jobs before their turn.
  keep(key, hash, job, random_() % kReplaysPerEviction == 0);
  return job;
}

template <class Trees>
void Executor::prune(Trees& trees) {
  if (trees.empty()) return;
  // A tree is as likely to lose a tape as its share of them all.
  size_t tapes = 0;
  for (const auto& [name, tree] : trees) tapes += tree.tapes();
  auto chosen = trees.begin();
  for (size_t skipped = tapes ? random_() % tapes : 0;
       tapes && skipped >= chosen->second.tapes();) {
    skipped -= chosen++->second.tapes();
  }
  Tree& tree = chosen->second;
  tape_bytes_ -= tree.bytes();
  tree.prune(random_);
  tape_bytes_ += tree.bytes();
  if (!tree.tapes()) trees.erase(chosen);
}

void Executor::grow(Tree& tree, const Tape& tape, Recipe recipe) {
  tape_bytes_ -= tree.bytes();
  tree.add(tape, std::move(recipe));
  tape_bytes_ += tree.bytes();
  while (tape_bytes_ > kMostTapeBytes) {
    // Many classes need each subroutine, so those go last.
    size_t of_subroutines = 0;
    for (const auto& [number, each] : subroutines_) of_subroutines += each.bytes();
    2 * of_subroutines > kMostTapeBytes ? prune(subroutines_) : prune(classes_);
  }
}

std::shared_ptr<const Job> Executor::learn(const Key& key, const Tape& tape, Recipe recipe,
                                           int64_t era) {
  std::shared_ptr<const Job> job = read_job(recipe.numbers, recipe, tape.threads_read());
  const std::lock_guard lock(guard_);
  if (era != era_) return job;
  keep(key, key.hash(), job, true);
  if (!tape.is_one_off) {
    grow(classes_[{key.signature.begin(), key.signature.end()}], tape, std::move(recipe));
  }
  return job;
}

bool Executor::replay_subroutine(int64_t number, const std::vector<Number>& inputs,
                                 std::vector<Number>& results) {
  const std::lock_guard lock(guard_);
  const auto tree = subroutines_.find(number);
  if (tree == subroutines_.end()) return false;
  int64_t* registers = machine_.frame(0, inputs.size());
  for (const Number& input : inputs) *registers++ = input.bits;
  const Recipe* recipe = tree->second.replay(machine_, 0);
  if (recipe) fill_in(*recipe, results);
  return recipe != nullptr;
}

void Executor::learn_subroutine(int64_t number, const Tape& tape, Recipe recipe, int64_t era) {
  const std::lock_guard lock(guard_);
  if (era == era_ && !tape.is_one_off) grow(subroutines_[number], tape, std::move(recipe));
}

void Executor::forget() {
  // These end after the lock does, as a kernel that leaves its device waits for it.
  decltype(entries_) entries;
  decltype(classes_) classes;
  const std::lock_guard lock(guard_);
  entries.swap(entries_);
  classes.swap(classes_);
  subroutines_.clear();
  tape_bytes_ = 0;
  ++era_;
}

Executor::Census Executor::census() {
  const std::lock_guard lock(guard_);
  Census census{0, 0, tape_bytes_};
  for (const Entry& entry : entries_) census.jobs += entry.job != nullptr;
  for (const auto& [signature, tree] : classes_) census.tapes += tree.tapes();
  for (const auto& [number, tree] : subroutines_) census.tapes += tree.tapes();
  return census;
}

}  // namespace tilewise::executor
