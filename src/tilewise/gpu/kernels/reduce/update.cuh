// y += alpha·x. Each element is read once and written once.
#pragma once

#include "loops.cuh"

namespace tw {

constexpr int kUpdatesPerThread = 4;  // Elements; or, for dense arrays, half as many vectors.

struct UpdateArguments {
  const char* x;
  char* y;
  Scalars scalars;
  Encoding x_encoding, y_encoding;
  i64 size;
  i32 loop_count;
  Loop loops[kMostLoops];
};

// The type that elements of type S are updated in.
template <class S>
TW_DEVICE auto arithmetic_of() {
  if constexpr (kIsInteger<S> && sizeof(S) < 8) {
    return u32();
  } else if constexpr (sizeof(S) < 4) {
    return float();
  } else {
    return S();
  }
}

// Both arrays are dense, aligned, and of one type.
TW_DEVICE void update_dense(const UpdateArguments& arguments) {
  using Types =
      OneOf<Bool, u8, u16, u32, u64, Half, BFloat, float, double, Complex<float>, Complex<double>>;
  Types::with(arguments.y_encoding.type, [&](auto stored) {
    using S = decltype(stored);
    using T = decltype(arithmetic_of<S>());
    constexpr int kWidth = 16 / sizeof(S), kDepth = kUpdatesPerThread / 2;
    using Packed = Vector<S, kWidth>;
    using Raw = Vector<u32, 4>;
    const T alpha = arguments.scalars.get<T>(0);
    const auto updated = [&](S x, S y) {
      return canonical(convert<S>(multiply_add(alpha, convert<T>(x), convert<T>(y))));
    };

    const i64 vectors = u64(arguments.size) / kWidth;
    const i64 first = i64(blockIdx.x) * kDepth * kReduceThreads + threadIdx.x;
    Raw xs[kDepth], ys[kDepth];
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const i64 at = first + i * kReduceThreads;
      if (at < vectors) xs[i] = ((const Raw*)arguments.x)[at], ys[i] = ((Raw*)arguments.y)[at];
    }
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const i64 at = first + i * kReduceThreads;
      if (at >= vectors) break;
      Packed x = bit_cast<Packed>(xs[i]), y = bit_cast<Packed>(ys[i]);
#pragma unroll
      for (int j = 0; j < kWidth; ++j) y.at[j] = updated(x.at[j], y.at[j]);
      ((Raw*)arguments.y)[at] = bit_cast<Raw>(y);
    }
    if (const i64 at = vectors * kWidth + first; at < arguments.size) {
      S& y = ((S*)arguments.y)[at];
      y = updated(((const S*)arguments.x)[at], y);
    }
  });
}

// Any types, encodings and strides, in the arithmetic of T.
template <class T>
TW_DEVICE void update_scattered(const UpdateArguments& arguments) {
  constexpr int N = kUpdatesPerThread;
  const i64 first = i64(blockIdx.x) * N * kReduceThreads + threadIdx.x;
  const auto present = [&](int i) { return first + i * kReduceThreads < arguments.size; };
  Steps steps[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    steps[i] = locate(arguments.loops, 0, arguments.loop_count, first + i * kReduceThreads);
  }
  // `load` may index at run time, which would move the array out of its registers.
  const auto at = [&](int i) {
    Steps chosen = {};
#pragma unroll
    for (int j = 0; j < N; ++j)
      chosen.x += (i == j) * steps[j].x, chosen.y += (i == j) * steps[j].y;
    return chosen;
  };
  const auto in_y = [&](int i) { return arguments.y + at(i).y; };
  T xs[N], ys[N];
  load_terms(xs, arguments.x_encoding, [&](int i) { return arguments.x + at(i).x; }, present);
  load(ys, arguments.y_encoding, in_y, present);
#pragma unroll
  for (int i = 0; i < N; ++i) ys[i] = multiply_add(arguments.scalars.get<T>(0), xs[i], ys[i]);
  store(ys, arguments.y_encoding.type, in_y, present);
}

}  // namespace tw
