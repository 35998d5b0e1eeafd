// Long batches of matrices too tiny for the tensor cores, at the rate of memory.
//
// A block copies four stacks of each operand's matrices into shared memory as they lie. A thread
// then follows the reference loop for one element, in all four stacks at once.
#pragma once

#include "epilogue.cuh"
#include "operand.cuh"

namespace tw {

struct Stack {
  Operand operand;
  i32 span;    // Of a matrix in elements, from its first to its last.
  bool dense;  // Each matrix follows the last, and each stack starts at 16 bytes.
};

// The batch has one axis. The result has the operands' type, and is its own addend if it has one.
struct StackArguments {
  Stack a, b;
  Output output;
  i32 height;  // The matrices in a stack.
  Shape shape;
};

constexpr int kStackThreads = 256, kStacks = 4;
using Chunk = Vector<u32, 4>;
using StackMemory = Chunk[kStacks][kStackThreads];

// A block's matrices.
struct Stacks {
  u32 first;
  int height, left;  // The second counts to the end of the batch.

  TW_DEVICE bool has(int stack, int at) const { return stack * height + at < left; }
  TW_DEVICE u32 index(int stack, int at) const { return first + stack * height + at; }
};

template <class S>
TW_DEVICE void copy_stacks(StackMemory& memory, const Stack& source, const Table& table, i64 stride,
                           Stacks stacks) {
  const char* data = source.operand.data;
  if (source.dense && stacks.left >= kStacks * stacks.height) {
    if (threadIdx.x * sizeof(Chunk) >= stacks.height * source.span * sizeof(S)) return;
    Chunk chunks[kStacks];
#pragma unroll
    for (int i = 0; i < kStacks; ++i) {
      chunks[i] = ((const Chunk*)(data + stacks.index(i, 0) * stride))[threadIdx.x];
    }
#pragma unroll
    for (int i = 0; i < kStacks; ++i) memory[i][threadIdx.x] = chunks[i];
    return;
  }
  constexpr int kTurns = sizeof(S) < 8 ? 2 : 1;  // At once.
  const int per_turn = kStackThreads / source.span, element = threadIdx.x % source.span;
  const int own = threadIdx.x / source.span;
  if (own >= per_turn) return;
#pragma unroll 1
  for (int first = own; first < stacks.height; first += kTurns * per_turn) {
    const auto at = [&](int i) { return first + i / kStacks * per_turn; };
    const S* matrices[kTurns * kStacks];
    S values[kTurns * kStacks];
#pragma unroll
    for (int i = 0; i < kTurns * kStacks; ++i) {
      // The block's first matrix stands in for those beyond the batch.
      const u32 index =
          stacks.has(i % kStacks, at(i)) ? stacks.index(i % kStacks, at(i)) : stacks.first;
      matrices[i] = (const S*)(data + table.follow(index * stride));
    }
#pragma unroll
    for (int i = 0; i < kTurns * kStacks; ++i) values[i] = matrices[i][element];
#pragma unroll
    for (int i = 0; i < kTurns * kStacks; ++i) {
      if (at(i) < stacks.height)
        ((S*)memory[i % kStacks])[at(i) * source.span + element] = values[i];
    }
  }
}

template <class S>
TW_DEVICE void stack_product(const StackArguments& arguments) {
  using T = Either<sizeof(S) == 2, float, S>;
  __shared__ StackMemory a_memory, b_memory;
  const Shape& shape = arguments.shape;
  const Output& output = arguments.output;
  const Stack &a = arguments.a, &b = arguments.b;
  const BatchAxis& stride = shape.axes[0];
  const u32 first = blockIdx.x * kStacks * arguments.height;
  const Stacks stacks = {first, arguments.height, int(shape.axes[0].size.value - first)};
  copy_stacks<S>(a_memory, a, shape.a_table, stride.a, stacks);
  copy_stacks<S>(b_memory, b, shape.b_table, stride.b, stacks);
  __syncthreads();

  const u32 n = shape.n, size = shape.m * n, per_turn = kStackThreads / size;
  const u32 own = threadIdx.x / size, row = threadIdx.x % size / n, column = threadIdx.x % n;
  if (own >= per_turn) return;
  char* element = output.data + row * output.row_stride + column * output.column_stride;
  const bool reads = output.needs_addend<T>();
  const Scaling<T> scaling(output, reads);
  const auto first_term = [](const StackMemory& memory, const Stack& stack, u32 at, u32 line) {
    return (const char*)((const S*)memory + at * stack.span) + line * u32(stack.operand.row_stride);
  };

#pragma unroll 1
  for (int at = own; at < stacks.height; at += per_turn) {
    i64 offsets[kStacks];
#pragma unroll
    for (int i = 0; i < kStacks; ++i) offsets[i] = stacks.index(i, at) * stride.c;
    if (__builtin_expect(shape.c_table.addresses != nullptr, false)) {
#pragma unroll
      for (int i = 0; i < kStacks; ++i) {
        if (stacks.has(i, at)) offsets[i] = shape.c_table.follow(offsets[i]);
      }
    }
    const char* a_term = first_term(a_memory, a, at, row);
    const char* b_term = first_term(b_memory, b, at, column);
    T sums[kStacks] = {};
#pragma unroll 1
    for (int left = shape.k; left; --left) {
#pragma unroll
      for (int i = 0; i < kStacks; ++i) {
        const auto read = [&](const char* term) {
          return convert<T>(*(const S*)(term + i * sizeof a_memory[0]));
        };
        sums[i] = multiply_add(read(a_term), read(b_term), sums[i]);
      }
      a_term += u32(a.operand.k_stride), b_term += u32(b.operand.k_stride);
    }
    if (output.scaled) {
      T addends[kStacks];
      load_as<S>(
          addends, [&](int i) { return element + offsets[i]; },
          [&](int i) { return reads && stacks.has(i, at); });
#pragma unroll
      for (int i = 0; i < kStacks; ++i) sums[i] = scaling(sums[i], addends[i]);
    }
#pragma unroll
    for (int i = 0; i < kStacks; ++i) {
      if (stacks.has(i, at)) *(S*)(element + offsets[i]) = canonical(convert<S>(sums[i]));
    }
  }
}

}  // namespace tw
