// Each block's shared memory, and the checked way from a device's address to the host's bytes.
//
// A kernel's __shared__ variables are its library's static ones. Blocks take turns in them.
#include <algorithm>

#include "machine/machine.h"
#include "machine/memory.h"

namespace sim {
namespace {

constexpr u32 kWindowAlignment = 1024;

Block* tenant;
std::map<unsigned, std::vector<char*>> spare_memory;  // By size.

u32 static_size() { return launch.kernel->statics_end - launch.kernel->statics; }
u32 static_start() { return kWindowAlignment + Word(launch.kernel->statics) % kWindowAlignment; }
u32 dynamic_start() {
  const u32 end = static_size() ? static_start() + static_size() : kWindowAlignment;
  return (end + kWindowAlignment - 1) & -kWindowAlignment;
}

// Unlike memcpy, this passes over AddressSanitizer's fences between the variables.
void copy_statics(char* target, const char* source) {
  size_t bytes = static_size();
  asm volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(bytes) : : "memory");
}

void check_alignment(Word address, size_t alignment) {
  if (address & (alignment - 1)) {
    SIM_FAULT("the address %#llx is misaligned: it must be a multiple of %zu", address, alignment);
  }
}

}  // namespace

void give_shared_memory(Block& block) {
  block.saved_statics.assign(static_size(), kPoison);
  auto& spare = spare_memory[launch.dynamic_memory];
  if (spare.empty()) spare.push_back(allocate(launch.dynamic_memory, kWindowAlignment));
  block.dynamic_memory = spare.back();
  spare.pop_back();
  std::fill_n(block.dynamic_memory, launch.dynamic_memory, kPoison);
}

Block::~Block() {
  spare_memory[launch.dynamic_memory].push_back(dynamic_memory);
  if (tenant == this) tenant = nullptr;
}

void enter(Block& block) {
  if (tenant == &block) return;
  if (tenant) copy_statics(tenant->saved_statics.data(), launch.kernel->statics);
  copy_statics(launch.kernel->statics, block.saved_statics.data());
  tenant = &block;
}

char* dynamic_memory() { return current_block().dynamic_memory; }

unsigned shared_address(const void* pointer) {
  const size_t in_dynamic = static_cast<const char*>(pointer) - dynamic_memory();
  const size_t in_static = static_cast<const char*>(pointer) - launch.kernel->statics;
  const u32 first = current_block().rank << kRankShift;
  if (in_static < static_size()) return first + static_start() + in_static;
  if (in_dynamic > kOffsetMask) SIM_FAULT("%p is not in shared memory", pointer);
  return first + dynamic_start() + in_dynamic;
}

Block& block_of_rank(unsigned rank) {
  if (rank >= launch.cluster) SIM_FAULT("its cluster has no block of rank %u", rank);
  Block& block = *current_block().cluster->blocks[rank];
  if (!block.alive) SIM_FAULT("it reaches into block %u, which has exited", block.index);
  return block;
}

char* shared_bytes(Block& block, u32 offset, size_t bytes, size_t alignment) {
  check_alignment(offset, alignment);
  const u32 in_dynamic = offset - dynamic_start(), in_static = offset - static_start();
  if (in_dynamic + bytes <= launch.dynamic_memory) return block.dynamic_memory + in_dynamic;
  if (in_static + bytes > static_size()) {
    SIM_FAULT("%zu bytes at %#x are outside shared memory, whose dynamic part is %#x to %#x", bytes,
              offset, dynamic_start(), dynamic_start() + launch.dynamic_memory);
  }
  return (tenant == &block ? launch.kernel->statics : block.saved_statics.data()) + in_static;
}

char* shared_bytes(u32 address, size_t bytes, size_t alignment) {
  Block& block = current_block();
  return shared_bytes(block, address - (block.rank << kRankShift), bytes, alignment);
}

char* global_bytes(Word address, size_t bytes, size_t alignment) {
  check_alignment(address, alignment);
  char* start = reinterpret_cast<char*>(address);
  Dl_info of_a_variable;  // A kernel's own variables lie in its library.
  if (bytes && !is_allocated(start, bytes) && !dladdr(start, &of_a_variable)) {
    SIM_FAULT("%zu bytes at %#llx are outside any allocation", bytes, address);
  }
  return start;
}

}  // namespace sim
