// What the driver puts into a tensor map, for TMA to read.
#pragma once

#include "machine/machine.h"

namespace sim {

struct TensorMap {
  static constexpr u32 kSignature = 0x544d4150;

  u32 signature, rank, itemsize;
  u32 swizzle;  // The bytes of a line, or 0.
  Word address;
  Word sizes[5], strides[5];  // Innermost axis first.
  uint16_t box[5];
};
static_assert(sizeof(TensorMap) <= 128);

// Where a byte lies, if lines of this many bytes are swizzled. Only its address counts.
inline u32 swizzled(u32 address, u32 line_bytes) {
  return line_bytes ? address ^ (address >> 3 & (line_bytes - 16)) : address;
}

}  // namespace sim
