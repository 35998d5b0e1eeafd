// All that a compiled kernel asks of the machine. It includes nothing, to keep compilation short.
#pragma once

namespace sim {

using Word = unsigned long long;

struct Index {
  unsigned x, y, z;
};

// A line of a kernel's source. As a default argument, here() is the caller's.
struct Where {
  const char* file;
  int line;
};
constexpr Where here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return {file, line};
}

// Those of the thread that runs.
extern Index thread_index, block_index, block_size, grid_size;
extern int warp_size;

char* dynamic_memory();
unsigned shared_address(const void* pointer);

// Returns how many of the block's threads have voted yes.
unsigned sync_block(bool vote, Where where);

// These return once all lanes in the mask have made the same call, or have exited.
void sync_warp(Word mask, Where where);
Word shuffle(Word mask, Word value, unsigned source_lane, Where where);
Word fold(Word mask, Word value, Word (*combine)(Word, Word), Where where);

// Says that the thread has read a flag. If it keeps reading the same, the others get their turn.
void poll(const void* flag, Word value, Where where);

// An asm statement. It has a letter for each operand's constraint, in upper case for an output.
struct Statement {
  const char *text, *constraints;
  Where where;
  const void* program = nullptr;  // Parsed when it first runs.
};

// An output is given by its address, and an input by its bits.
void execute(Statement& statement, const Word* operands);

template <class T>
Word to_word(T value) {
  static_assert(sizeof value <= sizeof(Word));
  Word word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  return word;
}

template <class T>
T from_word(Word word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

}  // namespace sim
