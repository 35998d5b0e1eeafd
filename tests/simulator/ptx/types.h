// PTX's types, and the values that their bits stand for.
#pragma once

#include "device/interface.h"

namespace sim {

constexpr Word ones(int bits) { return bits >= 64 ? ~0ull : (1ull << bits) - 1; }

struct Type {
  const char* name;
  char kind;         // b, u, s or f.
  int bits;          // Of one element.
  int count = 1;     // Elements that are packed into a register.
  int exponent = 0;  // The bits of each field of a float. Any that are left are low zeros.
  int fraction = 0;

  bool is_float() const { return kind == 'f'; }
  int least_exponent() const { return 2 - (1 << (exponent - 1)); }
  Word element(Word packed, int i) const { return packed >> i * bits & ones(bits); }

  // With its sign, if it has one.
  long long integer(Word word) const {
    return kind == 's' ? (long long)(word << (64 - bits)) >> (64 - bits) : word & ones(bits);
  }
};

inline constexpr Type kTypes[] = {
    {"pred", 'b', 1},
    {"b8", 'b', 8},
    {"b16", 'b', 16},
    {"b32", 'b', 32},
    {"b64", 'b', 64},
    {"u4", 'u', 4},
    {"u8", 'u', 8},
    {"u16", 'u', 16},
    {"u32", 'u', 32},
    {"u64", 'u', 64},
    {"s4", 's', 4},
    {"s8", 's', 8},
    {"s16", 's', 16},
    {"s32", 's', 32},
    {"s64", 's', 64},
    {"f64", 'f', 64, 1, 11, 52},
    {"f32", 'f', 32, 1, 8, 23},
    {"tf32", 'f', 32, 1, 8, 10},
    {"f16", 'f', 16, 1, 5, 10},
    {"f16x2", 'f', 16, 2, 5, 10},
    {"bf16", 'f', 16, 1, 8, 7},
    {"bf16x2", 'f', 16, 2, 8, 7},
    {"e4m3", 'f', 8, 1, 4, 3},
    {"e4m3x2", 'f', 8, 2, 4, 3},
    {"e5m2", 'f', 8, 1, 5, 2},
    {"e5m2x2", 'f', 8, 2, 5, 2},
};

enum class Rounding { kNearest, kTowardZero, kDown, kUp, kNearestAway };

double round_to_whole(double x, Rounding rounding);

// For one element of a float type. With `saturates`, what is too large becomes the largest number.
double decode(const Type& type, Word bits);
Word encode(const Type& type, double x, Rounding rounding = Rounding::kNearest,
            bool saturates = false);

}  // namespace sim
