// The device's library of functions on numbers. Those that round come from the host's.
#pragma once

using size_t = decltype(sizeof 0);

extern "C" {
void* memcpy(void*, const void*, size_t);
int abs(int);
double fma(double, double, double), fmin(double, double), fmax(double, double);
double fabs(double), sqrt(double), exp(double), erfc(double), rint(double), ldexp(double, int);
float fmaf(float, float, float), fminf(float, float), fmaxf(float, float), copysignf(float, float);
float fabsf(float), sqrtf(float), expf(float), exp2f(float), rintf(float), ldexpf(float, int);
float floorf(float), ceilf(float), truncf(float);
}

inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline float fmin(float a, float b) { return fminf(a, b); }
inline float fmax(float a, float b) { return fmaxf(a, b); }
inline float fabs(float x) { return fabsf(x); }
inline float sqrt(float x) { return sqrtf(x); }
inline float exp(float x) { return expf(x); }

// The real one gives zero where the divisor's reciprocal is subnormal.
inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * (0 / b) : a / b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }

inline int __float2int_rn(float x) {
  return x != x ? 0 : int(fmin(fmax(rint(double(x)), -0x1p31), 0x1p31 - 1));
}
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) >> shift % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) << shift % 32 >> 32;
}

// Unlike prmt, it ignores the top bit of each selector.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const unsigned long long bytes = 1ull * high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
  return result;
}
