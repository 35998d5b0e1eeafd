// Sums of two to four floats. They need no partial sums, so each goes straight to the result: in
// one pass, whose reads and writes overlap. The terms are added as in rows.h and groups.h.
#pragma once

#include <utility>

#include "reduce/driver.h"
#include "reduce/terms.h"

namespace tilewise::reduce::TILEWISE_ISA {

constexpr int kMostFewTerms = 4;
constexpr int64_t kLongestRun = 1 << 16;  // In sums.

// `terms[j]` is term j of the first sum. With kAdjacent a sum's terms lie side by side, and else
// the sums do.
template <class T, int kTerms, bool kAdjacent>
[[gnu::flatten]] void add_few(const char* const* terms, int64_t count, char* result) {
  constexpr int kRows = kAdjacent ? 1 : kTerms, kPitch = kAdjacent ? kTerms : 1;
  constexpr int kSumsInLine = kLineBytes / sizeof(T), kAheadBytes = 512 * kPitch;
  const T* rows[kRows];
  for (int j = 0; j < kRows; ++j) rows[j] = reinterpret_cast<const T*>(terms[j]);
  T* const sums = reinterpret_cast<T*>(result);
  const auto sum = [&](int64_t i) {
    // One addition rounds to the same float, whether or not it passes through a double.
    using Wide = std::conditional_t<kTerms == 2, T, double>;
    const auto term = [&](int j) { return Wide(kAdjacent ? rows[0][i * kTerms + j] : rows[j][i]); };
    return canonical(T(Wide(0) + tree<0, kTerms>(term)));  // A sum of zeros is +0.
  };
  const auto add_run = [&](int64_t first, int64_t last) {
    TILEWISE_INDEPENDENT
    for (int64_t i = first; i < last; ++i) sums[i] = sum(i);
  };
  const auto add_line = [&](int64_t first) {
    for (const T* row : rows) {
      const char* ahead = reinterpret_cast<const char*>(row + first * kPitch) + kAheadBytes;
      for (int line = 0; line < kPitch; ++line) __builtin_prefetch(ahead + line * kLineBytes, 0, 2);
    }
    T line[kSumsInLine];
    // Unrolled early, this loop would not become vector operations.
#pragma GCC unroll 1
    for (int i = 0; i < kSumsInLine; ++i) line[i] = sum(first + i);
    // Streaming stores would be slower for a new result, whose pages the system has just cleared.
    __builtin_prefetch(sums + first + 8 * kSumsInLine, 1, 2);
    std::memcpy(sums + first, line, kLineBytes);
  };

  // One core reads several streams faster than one. An odd length keeps them in different sets.
  constexpr int kParts = kRows > 2 ? 2 : 4;
  const int64_t head = std::min<int64_t>(count, -uintptr_t(result) % kLineBytes / sizeof(T));
  const int64_t lines = (count - head) / (kParts * kSumsInLine);
  const int64_t part = (lines ? (lines - 1) | 1 : 0) * kSumsInLine;
  add_run(0, head);
  for (int64_t first = head; first < head + part; first += kSumsInLine) {
#pragma GCC unroll 1
    for (int i = 0; i < kParts; ++i) add_line(first + i * part);
  }
  add_run(head + kParts * part, count);
}

using AddFew = void (*)(const char* const* terms, int64_t count, char* result);

template <class T, bool kAdjacent>
constexpr AddFew kAddFew[] = {add_few<T, 2, kAdjacent>, add_few<T, 3, kAdjacent>,
                              add_few<T, 4, kAdjacent>};

// Null unless a tile is a dense run of such sums, of the operand's own type.
inline AddFew find_few_terms_kernel(const Plan& plan) {
  const Type type = plan.result;
  const int64_t size = size_of(type), rows = count(plan.rows), terms = rows * plan.fold.piece;
  if (plan.term != Term::value || plan.partial || plan.merges) return nullptr;
  if (type != Type::float32 && type != Type::float64) return nullptr;
  if (!is_array_of(type, plan.x) || terms < 2 || terms > kMostFewTerms) return nullptr;
  const bool single = type == Type::float32;
  const Place &group = plan.groups.axis.step, &column = plan.columns.axis.step;
  if (plan.by_group && rows == 1 && group.x == terms * size && group.result == size) {
    return (single ? kAddFew<float, true> : kAddFew<double, true>)[terms - 2];
  }
  if (!plan.by_group && rows == terms && plan.groups.piece == 1 && column.result == size) {
    return (single ? kAddFew<float, false> : kAddFew<double, false>)[terms - 2];
  }
  return nullptr;
}

inline void add_few_terms(AddFew kernel, const Plan& plan, const Arrays& arrays, int threads) {
  const int64_t rows = count(plan.rows);
  int64_t offsets[kMostFewTerms];
  Walk walk(plan.rows, {}, 0);
  for (int row = 0; row < rows; ++row, walk.advance()) offsets[row] = walk.place().x;
  const int64_t size = size_of(plan.result), pitch = plan.by_group ? plan.fold.piece * size : size;
  parallel_for(threads, count_tasks(plan), [&](int64_t task) {
    // Tiles that carry on from each other are joined into a run.
    Place start{};
    int64_t sums = 0;
    const auto add_run = [&] {
      const char* terms[kMostFewTerms];
      for (int row = 0; row < rows; ++row) terms[row] = arrays.x + start.x + offsets[row];
      kernel(terms, std::exchange(sums, 0), arrays.result + start.result);
    };
    for_each_tile(plan, task, [&](const Tile& tile) {
      const bool carries_on =
          tile.place.x == start.x + sums * pitch && tile.place.result == start.result + sums * size;
      if (sums >= kLongestRun || (sums && !carries_on)) add_run();
      if (!sums) start = tile.place;
      sums += tile.sums;
    });
    add_run();
  });
}

}  // namespace tilewise::reduce::TILEWISE_ISA
