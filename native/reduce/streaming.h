// Stores that go straight to memory. Unlike others, they do not first read the line they replace.
#pragma once

#include <cstring>

#include "reduce/terms.h"

namespace tilewise::reduce::TILEWISE_ISA {

// `target` must start a cache line.
inline void stream_line(void* target, const void* line) {
#ifdef __AVX2__
  for (int half = 0; half < 2; ++half) {
    _mm256_stream_si256(static_cast<__m256i*>(target) + half,
                        _mm256_loadu_si256(static_cast<const __m256i*>(line) + half));
  }
#else
  std::memcpy(target, line, kLineBytes);
#endif
}

// Until this, other threads may not see the lines.
inline void finish_streaming() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

}  // namespace tilewise::reduce::TILEWISE_ISA
