// One instruction set's entries in Packing that have files of their own.
#pragma once

#include "gemm/packing.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

void pack(const Region& source, const PackFormat& format, const Words& target);
void pack_codes(const Codes& codes, bool along_k, int64_t lines, int64_t depth,
                const PackFormat& format, const Words& target);
// Into dense rows, one for each line.
inline constexpr int64_t kLongestDecoded = 256;
void decode(const Codes& codes, int64_t lines, int64_t length, float* values);
void finish(const char* sums, int64_t row_stride, const Finish& how, const Region& result,
            const Matrix& bias);
// In place, on aligned float32 or float64.
void activate(const Activation& activation, Type type, char* values, int64_t count);

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
