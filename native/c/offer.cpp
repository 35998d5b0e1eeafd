#include "c/offer.h"

#include "c/failure.h"
#include "c/gemm.h"
#include "core/room.h"
#include "executor/runtime.h"

namespace tilewise::c {
namespace {

using namespace executor;

// It has the result's type.
bool addend_overlaps(const Offer& offer, const Layout& result) {
  const auto& [data, type, ld, stride] = offer.addend;
  const int64_t size = size_of(result.encoding.type);
  Layout layout{result.encoding, result.device, {}};
  layout.axes.push_back({offer.call.count, stride * size});
  layout.axes.push_back({offer.call.m, size});
  layout.axes.push_back({offer.call.n, ld * size});
  return may_overlap(static_cast<const char*>(data), layout,
                     static_cast<const char*>(offer.call.c.data), result);
}

Answer answer(Offer offer, const char* precision) {
  const std::optional<int> device = runtime().current_device();
  if (!device) return Answer::other_context;
  const Gemm gemm(offer.call, *device);
  if (!gemm.may_read_c()) offer.addend = Offer{}.addend;  // A beta of -0 ignores NaNs too.
  // Without terms, a plan may take c for finished.
  const bool is_fused = offer.addend.data || offer.activation != Activation::none;
  if (is_fused && !gemm.is_sure_to_multiply()) return Answer::unsupported;

  Question question = gemm.question();
  question.precision = precision;
  question.epilogue.push_back(int(offer.activation));
  question.epilogue.push_back(offer.addend.type);
  question.epilogue.push_back(alignment_of(offer.addend.data));
  question.numbers.push_back(offer.addend.ld);
  question.numbers.push_back(offer.addend.stride);
  const std::shared_ptr<const Job> job = job_for(question);
  if (!job->plan) return job->footprints.empty() ? Answer::unsupported : Answer::declined;
  if (offer.addend.data && addend_overlaps(offer, job->footprints[2])) return Answer::unsupported;
  try {
    gemm.run(*job, offer.addend.data);
  } catch (const PartlyLaunched&) {
    note_failure();
    return gemm.may_read_c() && !offer.addend.data ? Answer::spoiled : Answer::broken;
  }
  return Answer::taken;
}

}  // namespace
}  // namespace tilewise::c

tilewise::c::Answer tilewiseAnswerOffer(const tilewise::c::Offer* offer, const char* precision) {
  using namespace tilewise::c;
  if (!tilewise::admit_caller()) return Answer::no_memory;
  try {
    return answer(*offer, precision);
  } catch (const std::exception&) {
    const tilewiseStatus_t status = note_failure();
    if (status == TILEWISE_STATUS_ALLOC_FAILED) return Answer::no_memory;
    const bool is_broken =
        status == TILEWISE_STATUS_NOT_INITIALIZED || status == TILEWISE_STATUS_EXECUTION_FAILED;
    return is_broken ? Answer::broken : Answer::unsupported;
  }
}
