// One instruction set's entries in Movers that have files of their own.
#pragma once

#include "gemm/movers.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

void pack(const Region& source, const Packing& packing, const Words& target);
void finish(const char* sums, int64_t row_stride, const Finish& how, const Region& result);

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
