// Starts a grouped product. The first block cuts the groups into bands, each as long as a tile or
// shorter, for `locate` to find. The others clear the results that belong to no group.
#pragma once

#include "schedule.cuh"

namespace tw {

constexpr int kBandThreads = 256;

struct BandArguments {
  const char* ends;
  i64 ends_stride;
  bool has_wide_ends;
  i32 groups;
  i32 size;    // Of the axis that is cut.
  i32 length;  // Of a band. With zero, each group is one band, even if it is empty.
  i32 most;    // The bands that there is room for. Those that are left over are empty.
  Band* bands;

  // The result, with the axis that is cut as its rows.
  char* result;
  i64 row_stride, column_stride;
  i32 columns, itemsize;

  TW_DEVICE int end_of(int group) const {
    if (group >= groups) return 0;
    const char* at = ends + group * ends_stride;
    const i64 end = has_wide_ends ? *(const i64*)at : *(const i32*)at;
    return smaller<i64>(larger<i64>(end, 0), size);
  }
};

// What `join` makes of the values of the threads before this one, and of all threads.
struct Scan {
  int before, all;
};

template <class Join>
TW_DEVICE Scan scan(int value, int start, Join join) {
  __shared__ int cells[kBandThreads];
  const int own = threadIdx.x;
#pragma unroll 1
  for (int distance = 1; distance <= kBandThreads; distance *= 2) {
    __syncthreads();
    cells[own] = value;
    __syncthreads();
    if (own >= distance) value = join(value, cells[own - distance]);
  }
  return {own ? join(start, cells[own - 1]) : start, join(start, cells[kBandThreads - 1])};
}

TW_DEVICE Scan running_maximum(int value, int start) {
  return scan(value, start, [](int a, int b) { return larger(a, b); });
}

TW_DEVICE void list_bands(const BandArguments& arguments) {
  const int length = arguments.length;
  int reached = 0, listed = 0;
#pragma unroll 1
  for (int first = 0; first < arguments.groups; first += kBandThreads) {
    const int group = first + threadIdx.x, given = arguments.end_of(group);
    const Scan ends = running_maximum(given, reached);
    const int start = ends.before, end = larger(given, start);
    const int count = length ? (end - start + length - 1) / length : group < arguments.groups;
    const Scan places = scan(count, listed, [](int a, int b) { return a + b; });
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      arguments.bands[places.before + i] = {group, start + i * length, end};
    }
    reached = ends.all, listed = places.all;
  }
#pragma unroll 1
  for (int i = listed + threadIdx.x; i < arguments.most; i += kBandThreads) arguments.bands[i] = {};
  if (threadIdx.x == 0) arguments.bands[-1] = {listed};
}

TW_DEVICE void clear_the_rest(const BandArguments& arguments) {
  int last = 0;
#pragma unroll 1
  for (int group = threadIdx.x; group < arguments.groups; group += kBandThreads) {
    last = larger(last, arguments.end_of(group));
  }
#pragma unroll 1
  for (i64 row = running_maximum(last, 0).all + blockIdx.x - 1; row < arguments.size;
       row += gridDim.x - 1) {
    for (int column = threadIdx.x; column < arguments.columns; column += kBandThreads) {
      char* at = arguments.result + row * arguments.row_stride + column * arguments.column_stride;
      if (arguments.itemsize == 1) *at = 0;
      for (int i = 0; i < arguments.itemsize / 2; ++i) ((u16*)at)[i] = 0;
    }
  }
}

TW_DEVICE void find_bands(const BandArguments& arguments) {
  blockIdx.x ? clear_the_rest(arguments) : list_bands(arguments);
}

}  // namespace tw
