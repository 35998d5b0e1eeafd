// The formats of codes, from their definitions and with none of the kernels' tricks.
#pragma once

#include <vector>

#include "gemm/codes.h"

namespace tilewise::test {

// NaN or an infinity, for the codes that mean those.
float value_of(gemm::Format format, int code);

int count_codes(gemm::Format format);

float largest_of(gemm::Format format);

// Ties go to the even code. Beyond the largest value in size, that is the nearest.
int nearest_code(gemm::Format format, float value);

// Lines of codes in whole chunks, with a scale for each block, and after it any zero point.
class CodedMatrix {
 public:
  // It fills in the coding's strides. All codes start as those of +0.
  CodedMatrix(const gemm::Coding& coding, int64_t lines, int64_t length);

  void put(int64_t line, int64_t position, int code);
  float& scale(int64_t line, int64_t position);
  float value(int64_t line, int64_t position);

  char* scale_bytes() { return reinterpret_cast<char*>(scales.data()); }

  gemm::Coding coding;
  std::vector<char> codes;
  std::vector<float> scales;

 private:
  struct Field {
    char& byte;
    int shift;
  };
  Field locate(int64_t line, int64_t position);
};

}  // namespace tilewise::test
