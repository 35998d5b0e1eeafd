// Loads and stores that are done when they return. Memory is coherent, so hints change nothing.
#include "ptx/instruction.h"

namespace sim {
namespace {

struct Access {
  int space;
  bool is_ordered;
  const Type& type;
  size_t count;

  Access(Instruction& text, int registers)
      : space(text.take_one_of({"global", "shared", "shared::cta", "shared::cluster"})),
        is_ordered(text.take_one_of({"acquire", "release", "relaxed", "volatile"}) >= 0),
        type(text.take_type()),
        count(2 << (text.take_one_of({"v2", "v4"}) + 1) >> 1) {
    text.ignore(
        {"cta", "cluster", "gpu", "sys", "weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
    text.ignore({"L1::no_allocate", "L1::evict_first", "L1::evict_last"});
    text.ignore({"L2::64B", "L2::128B", "L2::256B"});
    text.check(space >= 0, "generic addresses are not simulated");
    text.check(count == text.count(registers), "its vector has another length");
  }

  size_t size() const { return type.bits * type.count / 8; }

  char* at(Word address) const {
    const size_t bytes = count * size();
    if (space == 0) return global_bytes(address, bytes, bytes);
    if (space < 3) return shared_bytes(address, bytes, bytes);
    return shared_bytes(block_of_rank(u32(address) >> kRankShift), address & kOffsetMask, bytes,
                        bytes);
  }
};

const Handler ld("ld", [](Instruction& text) -> Action {
  return [access = Access(text, 0)](Operands& x) {
    const char* source = access.at(x.address(1));
    for (size_t i = 0; i < access.count; ++i) {
      Word bits = 0;
      memcpy(&bits, source + i * access.size(), access.size());
      x.set(0, access.type.kind == 's' ? access.type.integer(bits) : bits, i);
    }
    if (access.is_ordered) poll(source, x[0], current->where);
  };
});

const Handler st("st", [](Instruction& text) -> Action {
  return [access = Access(text, 1)](Operands& x) {
    char* target = access.at(x.address(0));
    for (size_t i = 0; i < access.count; ++i) {
      const Word bits = x.get(1, i);
      memcpy(target + i * access.size(), &bits, access.size());
    }
  };
});

const Handler red("red", [](Instruction& text) -> Action {
  text.require({"add"});
  const Access access(text, 1);
  text.check(!access.type.is_float(), "this form is not simulated");
  return [access](Operands& x) {
    char* target = access.at(x.address(0));
    Word sum = 0;
    memcpy(&sum, target, access.size());
    sum += x[1];
    memcpy(target, &sum, access.size());
  };
});

// Matrices of 8 × 8 halves. Lanes 8i to 8i + 7 give the rows of matrix i, and each lane's register
// i holds two neighbours of it.
template <bool kLoads>
Action move_matrices(Instruction& text) {
  constexpr int kRegisters = kLoads ? 0 : 1, kAddress = 1 - kRegisters;
  text.require({"sync", "aligned", "m8n8", "b16"});
  text.check(text.take_one_of({"shared", "shared::cta"}) >= 0,
             "generic addresses are not simulated");
  const size_t count = 2 << (text.take_one_of({"x1", "x2", "x4"}) + 1) >> 2;
  text.check(count == text.count(kRegisters), "its vector has another length");
  return as_warp([count, is_transposed = text.take("trans")](Lanes lanes) {
    char* rows[32];
    for (size_t i = 0; i < 8 * count; ++i)
      rows[i] = shared_bytes(lanes[i]->address(kAddress), 16, 16);
    for (size_t matrix = 0; matrix < count; ++matrix) {
      for (int lane = 0; lane < 32; ++lane) {
        Word pair = kLoads ? 0 : lanes[lane]->get(kRegisters, matrix);
        for (int i = 0; i < 2; ++i) {
          int row = lane / 4, column = lane % 4 * 2 + i;
          if (is_transposed) std::swap(row, column);
          char *cell = rows[8 * matrix + row] + 2 * column, *half = (char*)&pair + 2 * i;
          kLoads ? memcpy(half, cell, 2) : memcpy(cell, half, 2);
        }
        if (kLoads) lanes[lane]->set(kRegisters, pair, matrix);
      }
    }
  });
}

const Handler ldmatrix("ldmatrix", move_matrices<true>), stmatrix("stmatrix", move_matrices<false>);

Action no_effect(Instruction& text) { return text.modifiers.clear(), do_nothing; }

const Handler prefetch("prefetch", no_effect), bulk_prefetch("cp.async.bulk.prefetch", no_effect);
const Handler fence("fence", no_effect), membar("membar", no_effect);
const Handler griddepcontrol("griddepcontrol", no_effect), nanosleep("nanosleep", no_effect);

}  // namespace
}  // namespace sim
