#include "core/isa.h"

#include <cstdint>
#include <stdexcept>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "system/system.h"

namespace tilewise {
namespace {

#if defined(__x86_64__)

bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

// The register files that the operating system saves.
uint32_t saved_state() {
  uint32_t low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

Isa best_isa() {
  constexpr uint32_t kYmmState = 0x6, kZmmState = 0xe0, kTileState = 0x60000;
  constexpr uint32_t kAmxBf16 = 1 << 22, kAmxTile = 1 << 24, kAmxInt8 = 1 << 25;
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) {
    return Isa::portable;
  }
  const uint32_t state = saved_state();
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) ||
      !has_all(state, kYmmState)) {
    return Isa::portable;
  }
  if (!has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) ||
      !has_all(state, kZmmState)) {
    return Isa::avx2;
  }
  if (!has_all(c, bit_AVX512VNNI)) return Isa::avx512;
  const bool tiles = has_all(d, kAmxBf16 | kAmxTile | kAmxInt8) && has_all(state, kTileState);
  return tiles && system::request_tiles() ? Isa::amx : Isa::vnni;
}

std::vector<Isa> detect() {
  std::vector<Isa> found;
  for (int isa = 0, best = int(best_isa()); isa <= best; ++isa) found.push_back(Isa(isa));
  return found;
}

#elif defined(__aarch64__)

std::vector<Isa> detect() {
  if (system::has_dot_products()) return {Isa::portable, Isa::neon, Isa::dotprod};
  return {Isa::portable, Isa::neon};
}

#else

std::vector<Isa> detect() { return {Isa::portable}; }

#endif

}  // namespace

const std::vector<Isa>& available_isas() {
  static const std::vector<Isa> found = detect();
  return found;
}

const char* isa_name(Isa isa) {
  constexpr const char* kNames[] = {"portable", "avx2", "avx512", "vnni", "amx", "neon", "dotprod"};
  return kNames[int(isa)];
}

Isa parse_isa(const std::string& name) {
  for (Isa isa : available_isas()) {
    if (name == isa_name(isa)) return isa;
  }
  throw std::invalid_argument("this CPU cannot run the instruction set '" + name + "'");
}

}  // namespace tilewise
