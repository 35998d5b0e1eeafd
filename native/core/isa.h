// The instruction sets that kernels are compiled for, and which of them this CPU runs.
//
// A file that is compiled for several sets puts its code in `namespace TILEWISE_ISA`, and a header
// puts its functions in `inline namespace TILEWISE_ISA`. Otherwise the linker could hand one set's
// copy of an inline function to another set's caller.
#pragma once

#include <string>
#include <vector>

#ifndef TILEWISE_ISA
#define TILEWISE_ISA portable
#endif

namespace tilewise {

// Each includes those before it that are of its own family, x86 or Arm. avx2 has FMA and F16C, and
// avx512 has F, BW, DQ and VL.
enum class Isa { portable, avx2, avx512, vnni, amx, neon, dotprod };

// What the CPU and the operating system support, lowest first.
const std::vector<Isa>& available_isas();

const char* isa_name(Isa isa);

// Throws std::invalid_argument unless the set is available.
Isa parse_isa(const std::string& name);

}  // namespace tilewise
