// The AMX instructions. GCC's intrinsics do not declare all the memory that they read, so stores
// before them could vanish.
#pragma once

#include <cstdint>

namespace tilewise::gemm::amx {

// Makes all eight tiles 16 rows of 64 bytes. Releasing them keeps context switches cheap.
struct TileRegisters {
  TileRegisters() {
    struct alignas(64) Configuration {
      uint8_t palette = 1, reserved[15] = {};
      uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
  }
  ~TileRegisters() { asm volatile("tilerelease"); }
};

template <int kTile>
void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

template <int kTile>
void load_tile(const char* data, int64_t stride) {
  asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(data), "r"(stride), "i"(kTile) : "memory");
}

// A load that spares the first-level cache.
template <int kTile>
void stream_tile(const char* data, int64_t stride) {
  asm volatile("tileloaddt1 (%0,%1), %%tmm%c2" : : "r"(data), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
void store_tile(char* data, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(data), "r"(stride), "i"(kTile) : "memory");
}

enum class TileProduct {
  bfloat16,
  signed_signed,
  signed_unsigned,
  unsigned_signed,
  unsigned_unsigned,
};

template <TileProduct kProduct, int kSums, int kA, int kB>
void multiply_tiles() {
#define TILEWISE_EMIT(product, instruction)       \
  if constexpr (kProduct == TileProduct::product) \
  asm volatile(instruction " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB))
  TILEWISE_EMIT(bfloat16, "tdpbf16ps");
  TILEWISE_EMIT(signed_signed, "tdpbssd");
  TILEWISE_EMIT(signed_unsigned, "tdpbsud");
  TILEWISE_EMIT(unsigned_signed, "tdpbusd");
  TILEWISE_EMIT(unsigned_unsigned, "tdpbuud");
#undef TILEWISE_EMIT
}

}  // namespace tilewise::gemm::amx
