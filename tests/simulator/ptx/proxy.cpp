#include "ptx/proxy.h"

#include "ptx/instruction.h"

namespace sim {
namespace {

ProxyView& view_at(Block& block, u32 offset) {
  if (offset / 16 >= block.proxy_views.size()) block.proxy_views.resize(offset / 16 + 256);
  return block.proxy_views[offset / 16];
}

const Handler proxy_fence("fence.proxy.async", [](Instruction& text) -> Action {
  text.ignore({"shared::cta", "shared::cluster"});
  if (text.take("global")) return do_nothing;
  return [](Operands&) { ++current_block().proxy_fences; };
});

}  // namespace

const char* read_by_proxy(u32 offset) {
  Block& block = current_block();
  const char* bytes = shared_bytes(block, offset, 16, 16);
  ProxyView& view = view_at(block, offset);
  if (view.fences != block.proxy_fences) memcpy(view.bytes, bytes, 16);
  view.fences = block.proxy_fences;
  return reinterpret_cast<const char*>(view.bytes);
}

void write_by_proxy(Block& block, u32 offset, const char (&bytes)[16]) {
  memcpy(shared_bytes(block, offset, 16, 16), bytes, 16);
  ProxyView& view = view_at(block, offset);
  memcpy(view.bytes, bytes, 16), view.fences = block.proxy_fences;
}

}  // namespace sim
