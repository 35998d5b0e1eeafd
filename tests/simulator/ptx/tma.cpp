// Bulk copies, of boxes and of plain bytes.
//
// A load's target holds poison until a thread waits for its mbarrier. A store reads shared memory
// only when it is waited for.
#include <algorithm>

#include "machine/memory.h"
#include "machine/tensor_map.h"
#include "ptx/instruction.h"
#include "ptx/mbarrier.h"
#include "ptx/proxy.h"

namespace sim {
namespace {

// Sixteen bytes of shared memory. The first `size` are in the array, and the others beyond its end.
struct Chunk {
  u32 offset, size;
  char* global;
};

using Chunks = std::vector<Chunk>;

Chunks chunks_of_bytes(u32 offset, Word address, u32 bytes) {
  if (bytes % 16) SIM_FAULT("a bulk copy of %u bytes is no multiple of 16", bytes);
  char* global = global_bytes(address, bytes, 16);
  Chunks chunks;
  for (u32 at = 0; at < bytes; at += 16) chunks.push_back({offset + at, 16, global + at});
  return chunks;
}

Chunks chunks_of_box(u32 offset, const Operands& x, int operand, bool is_store) {
  if (x[operand] % 64) SIM_FAULT("a tensor map is misaligned");
  const TensorMap& map = *reinterpret_cast<const TensorMap*>(x[operand]);
  if (map.signature != TensorMap::kSignature)
    SIM_FAULT("the driver has not encoded this tensor map");
  if (map.rank != x.count(operand) - 1) SIM_FAULT("the tensor map has %u axes", map.rank);
  if (offset % 128)
    SIM_FAULT("a box at %#x is misaligned: it must be at a multiple of 128", offset);
  int64_t corner[5], lines = 1;
  for (u32 axis = 0; axis < map.rank; ++axis) {
    corner[axis] = int32_t(x.get(operand, 1 + axis)), lines *= axis ? map.box[axis] : 1;
    if (is_store && corner[axis] < 0) SIM_FAULT("a stored box has a negative coordinate");
  }
  const int64_t first = corner[0] * map.itemsize, end = map.sizes[0] * map.itemsize;
  const u32 line_bytes = map.box[0] * map.itemsize;
  if (first % 16)
    SIM_FAULT("a box starts %ld bytes into a line, which is no multiple of 16", first);
  if (line_bytes < map.swizzle) SIM_FAULT("lines shorter than their swizzle are not simulated");
  Chunks chunks;
  chunks.reserve(lines * line_bytes / 16);
  for (u32 line = 0; line < lines; ++line) {
    Word start = map.address;
    bool exists = true;
    for (u32 axis = 1, rest = line; axis < map.rank; rest /= map.box[axis++]) {
      const Word index = corner[axis] + rest % map.box[axis];
      exists &= index < map.sizes[axis], start += index * map.strides[axis];
    }
    const int64_t low = std::max<int64_t>(first, 0), high = std::min(first + line_bytes, end);
    if (exists && low < high) global_bytes(start + low, high - low, 16);
    for (int64_t at = first; at < first + line_bytes; at += 16, offset += 16) {
      const u32 size = exists && at >= 0 ? std::clamp<int64_t>(end - at, 0, 16) : 0;
      chunks.push_back({swizzled(offset, map.swizzle), size, reinterpret_cast<char*>(start + at)});
    }
  }
  return chunks;
}

void start_load(Block& block, const Chunks& chunks, u32 barrier_offset) {
  Mbarrier& barrier = mbarrier_at(block, barrier_offset);
  char poison[16];
  memset(poison, kPoison, 16);
  for (const Chunk& chunk : chunks) write_by_proxy(block, chunk.offset, poison);
  deliver_late(barrier, [&block, &barrier, chunks] {
    for (const Chunk& chunk : chunks) {
      char bytes[16] = {};
      if (chunk.size) memcpy(bytes, chunk.global, chunk.size);
      write_by_proxy(block, chunk.offset, bytes);
    }
    count_off(barrier, 0, 16 * chunks.size());
  });
}

void start_store(const Chunks& chunks) {
  current->stores.add([chunks] {
    for (const Chunk& chunk : chunks) {
      const char* source = read_by_proxy(chunk.offset);
      if (chunk.size) memcpy(chunk.global, source, chunk.size);
    }
  });
}

const Handler bulk_copy("cp.async.bulk", [](Instruction& text) -> Action {
  const bool is_box = text.take("tensor");
  if (is_box) text.ignore({"1d", "2d", "3d", "4d", "5d", "tile"});
  text.require({"global"});
  text.take("L2::cache_hint");
  if (text.take("bulk_group")) {
    text.require({"shared::cta"});
    return [=](Operands& x) {
      const u32 offset = x.address(1) & kOffsetMask;
      start_store(is_box ? chunks_of_box(offset, x, 0, true)
                         : chunks_of_bytes(offset, x.address(0), x[2]));
    };
  }
  text.take_one_of({"shared::cluster", "shared::cta"});
  text.require({"mbarrier::complete_tx::bytes"});
  return [=, is_multicast = text.take("multicast::cluster")](Operands& x) {
    const int barrier_operand = is_box ? 2 : 3;
    const u32 target = x.address(0), offset = target & kOffsetMask,
              barrier = x.address(barrier_operand);
    if ((target ^ barrier) >> kRankShift)
      SIM_FAULT("a copy's mbarrier is not in its target's block");
    const Chunks chunks =
        is_box ? chunks_of_box(offset, x, 1, false) : chunks_of_bytes(offset, x.address(1), x[2]);
    const Word ranks = is_multicast ? x[barrier_operand + 1] : 1ull << (target >> kRankShift);
    for (unsigned rank = 0; ranks >> rank; ++rank) {
      if (ranks >> rank & 1) start_load(block_of_rank(rank), chunks, barrier & kOffsetMask);
    }
  };
});

const Handler commit_stores("cp.async.bulk.commit_group", [](Instruction&) -> Action {
  return [](Operands&) { current->stores.commit(); };
});

const Handler wait_for_stores("cp.async.bulk.wait_group", [](Instruction& text) -> Action {
  text.take("read");
  return [](Operands& x) { current->stores.wait(x[0]); };
});

}  // namespace
}  // namespace sim
