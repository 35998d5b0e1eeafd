// What only HIP has. Its shuffles take no mask, and span a warp of any size.
#pragma once

#include "../language.h"

#define SIM_SHUFFLE(name, source)                                                      \
  template <class T>                                                                   \
  T name(T value, unsigned by, int width = warpSize, sim::Where where = sim::here()) { \
    const unsigned own = sim::lane() % width;                                          \
    return sim::shuffle_in_part(~0ull, value, source, width, where);                   \
  }
SIM_SHUFFLE(__shfl, by % width)
SIM_SHUFFLE(__shfl_down, own + by)
SIM_SHUFFLE(__shfl_up, own - by)
SIM_SHUFFLE(__shfl_xor, own ^ by)
