// cp.async. Its target holds poison from when it starts until it is waited for.
#include <utility>

#include "machine/memory.h"
#include "ptx/instruction.h"
#include "ptx/mbarrier.h"

namespace sim {
namespace {

const Handler cp_async("cp.async", [](Instruction& text) -> Action {
  const bool skips_l1 = text.take_one_of({"ca", "cg"}) == 1;
  text.ignore({"shared", "shared::cta", "global", "L2::64B", "L2::128B", "L2::256B"});
  // The last operand is the size of the source, or a predicate that says to ignore it.
  const bool may_ignore = text.operands.size() > 3 && text.operands[3].values[0].is_predicate;
  return [=](Operands& x) {
    const unsigned size = x[2], read = x.size() < 4 ? size : !may_ignore ? x[3] : x[3] ? 0 : size;
    if ((size != 16 && (skips_l1 || (size != 4 && size != 8))) || read > size) {
      SIM_FAULT("cp.async cannot copy %u of %u bytes", read, size);
    }
    Copy copy{shared_bytes(x.address(0), size, size), size, {}};
    if (read) memcpy(copy.bytes, global_bytes(x.address(1), read, size), read);
    memset(copy.target, kPoison, size);
    current->copies.add(copy);
  };
});

const Handler commit_copies("cp.async.commit_group", [](Instruction&) -> Action {
  return [](Operands&) { current->copies.commit(); };
});

const Handler wait_for_copies("cp.async.wait_group", [](Instruction&) -> Action {
  return [](Operands& x) { current->copies.wait(x[0]); };
});

const Handler wait_for_all_copies("cp.async.wait_all", [](Instruction&) -> Action {
  return [](Operands&) { current->copies.commit(), current->copies.wait(0); };
});

const Handler arrive_after_copies("cp.async.mbarrier.arrive", [](Instruction& text) -> Action {
  text.ignore({"shared", "shared::cta", "b64"});
  return [counts = text.take("noinc")](Operands& x) {
    Mbarrier& barrier = own_mbarrier(x.address(0));
    barrier.pending += !counts;
    deliver_late(barrier, [&barrier, copies = std::exchange(current->copies, {})]() mutable {
      copies.commit(), copies.wait(0);
      count_off(barrier, 1, 0);
    });
  };
});

}  // namespace
}  // namespace sim
