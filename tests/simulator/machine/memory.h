// The card's memory, which is the host's. Fresh memory is full of poison.
//
// An allocation lies between two pages that fault, and as near to the second as its alignment
// allows. AddressSanitizer, if it is there, guards the bytes up to those pages.
#pragma once

#include <cstddef>

namespace sim {

constexpr unsigned char kPoison = 0xff;  // A NaN in every type of float.

// Returns null if there is no room.
char* allocate(size_t bytes, size_t alignment);
void release(const void* address);

// Whether these bytes lie in one allocation.
bool is_allocated(const void* address, size_t bytes);

}  // namespace sim
