// Random choices, from a seed.
#pragma once

#include <initializer_list>
#include <random>

#include "core/types.h"

namespace tilewise::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  uint64_t bits() { return random_(); }
  double normal() { return std::normal_distribution<double>()(random_); }
  int64_t between(int64_t least, int64_t greatest) {
    return std::uniform_int_distribution<int64_t>(least, greatest)(random_);
  }
  bool one_in(int chances) { return between(1, chances) == 1; }
  Type type_between(Type first, Type last) { return Type(between(int(first), int(last))); }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

  // All of a size, or a third of it or more.
  int64_t part_of(int64_t size) { return one_in(2) ? size : between((size + 2) / 3, size); }
  int threads() { return one_in(8) ? 3 : 1; }

 private:
  std::mt19937_64 random_;
};

}  // namespace tilewise::test
