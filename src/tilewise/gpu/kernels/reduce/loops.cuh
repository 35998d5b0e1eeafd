// Nested loops over strided arrays, given as data.
#pragma once

#include "../codes/formats.cuh"
#include "../elements.cuh"

namespace tw {

constexpr int kReduceThreads = 256;
constexpr int kMostLoops = 34;

// In bytes.
struct Steps {
  i64 x, y, out;
};

struct Loop {
  i64 size;
  Steps stride;
};

TW_DEVICE Steps advanced(Steps at, Steps stride, i64 times) {
  return {at.x + times * stride.x, at.y + times * stride.y, at.out + times * stride.out};
}

// Where iteration `index` of loops[first] ... loops[last - 1] is. The outermost needs no division.
TW_DEVICE Steps locate(const Loop* loops, int first, int last, i64 index) {
  Steps at = {};
#pragma unroll 1
  for (int level = last - 1; level >= first; --level) {
    const Loop& loop = loops[level];
    const i64 outer = level == first ? 0 : u64(index) / u64(loop.size);
    at = advanced(at, loop.stride, index - outer * loop.size);
    index = outer;
  }
  return at;
}

// As `load`, and for FP8 too.
template <class T, int N, class Address, class Present>
TW_DEVICE void load_terms(T (&values)[N], Encoding encoding, Address address, Present present) {
  if constexpr (!kIsInteger<T>) {
    if (encoding.type >= Type::kFloat8E4M3) {
      u32 codes[N];
      load_as<u8>(codes, address, present);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float value = encoding.type == Type::kFloat8E4M3 ? decode<Format::kE4M3>(codes[i])
                                                               : decode<Format::kE5M2>(codes[i]);
        values[i] = convert<T>(with_signs(value, encoding));
      }
      return;
    }
  }
  load(values, encoding, address, present);
}

}  // namespace tw
