// TMA and wgmma reach shared memory through the async proxy, 16 bytes at a time.
//
// What threads have stored gets there only by a fence.proxy.async. This is lenient: any thread's
// fence will do, if it came after the proxy last saw those bytes.
#pragma once

#include "machine/machine.h"

namespace sim {

// The bytes are valid until the next call.
const char* read_by_proxy(u32 offset);
void write_by_proxy(Block& block, u32 offset, const char (&bytes)[16]);

}  // namespace sim
