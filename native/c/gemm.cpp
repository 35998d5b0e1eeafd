#include "c/gemm.h"

#include <cstring>
#include <list>

#include "c/failure.h"
#include "executor/blas.h"

namespace tilewise::c {
namespace {

using namespace executor;

Type element_type(tilewiseDataType_t type) {
  // clang-format off
  switch (type) {
    case TILEWISE_R_16F: return Type::float16;
    case TILEWISE_R_32F: return Type::float32;
    case TILEWISE_R_64F: return Type::float64;
    case TILEWISE_C_32F: return Type::complex64;
    case TILEWISE_C_64F: return Type::complex128;
    case TILEWISE_R_32I: return Type::int32;
    default: throw std::logic_error("no scalar has this type");
  }
  // clang-format on
}

Scalar read_scalar(const char* name, const void* address, Type type, bool is_on_device) {
  if (!address) throw std::invalid_argument(name + std::string(" is null"));
  if (is_on_device) {
    if (uintptr_t(address) % size_of(type) == 0) return {uintptr_t(address)};
    throw std::invalid_argument(name + std::string(" is not aligned"));
  }
  return with_type(type, [&](auto tag) {
    typename decltype(tag)::type value;
    std::memcpy(&value, address, sizeof value);
    if constexpr (std::is_integral_v<decltype(value)>) return Scalar{uint64_t(value)};
    return Scalar{0, convert<Complex<double>>(value)};
  });
}

char* bytes_at(const void* address) { return static_cast<char*>(const_cast<void*>(address)); }

void check_address(std::string name, const Call& call, const char* data, const Layout& layout) {
  const auto [low, high] = span_of(data, layout);
  if (low == high || (data && low >= 0 && high <= Wide{1} << 64)) return;
  if (call.batching == Batching::tabled) name += "_array";
  if (!data) throw std::invalid_argument(name + " is null");
  throw Failure(TILEWISE_STATUS_DIMENSION_OVERFLOW, "the addresses in " + name + " pass 64 bits");
}

// Copies of what a call both reads and overwrites.
class Copies {
 public:
  Copies(int device, uintptr_t stream) : device_(device), stream_(stream) {}

  // It has the same alignment, for which the plan was made.
  char* of(const char* data, const Layout& layout) {
    const auto [low, high] = span_of(data, layout);
    const char* const source = reinterpret_cast<const char*>(uintptr_t(low));
    const int64_t size = high - low, offset = low % 16;
    char* target;
    if (device_ == kHost) {
      target = on_host_.emplace_back(new char[offset + size]).get() + offset;
      std::memcpy(target, source, size);
    } else {
      target = on_gpu_.emplace_back(offset + size, device_, stream_).address() + offset;
      const CurrentDevice current(device_);
      runtime().copy(target, source, size, stream_);
    }
    return target + (data - source);
  }

 private:
  const int device_;
  const uintptr_t stream_;
  std::list<std::unique_ptr<char[]>> on_host_;
  std::list<Allocation> on_gpu_;
};

}  // namespace

int alignment_of(const void* address) { return Array{bytes_at(address), {}}.alignment(); }

Gemm::Gemm(const Call& call, int device)
    : call_(call),
      device_(device),
      is_alpha_on_device_(call.has_device_scalars && device != kHost),
      is_beta_on_device_(is_alpha_on_device_) {
  if (scalar_type(call) != kNoType) {
    const Type type = element_type(scalar_type(call));
    alpha_ = read_scalar("alpha", call.alpha, type, is_alpha_on_device_);
    beta_ = read_scalar("beta", call.beta, type, is_beta_on_device_);
  }
  if (call.k == 0) alpha_ = {}, is_alpha_on_device_ = false;
}

bool Gemm::is_sure_to_multiply() const { return !is_alpha_on_device_ && factor_of(alpha_, false); }

bool Gemm::may_read_c() const { return factor_of(beta_, is_beta_on_device_); }

Question Gemm::question() const {
  const Call& call = call_;
  Question question{device_, {}, {}, {}, {}};
  const auto add = [](auto& list, std::initializer_list<int64_t> words) {
    for (int64_t word : words) list.push_back(word);
  };
  add(question.options, {call.transa, call.transb, call.a.type, call.b.type, call.c.type,
                         call.compute_type, call.algo, call.batching == Batching::tabled});
  add(question.alignments, {alignment_of(call.a.data), alignment_of(call.b.data),
                            alignment_of(call.c.data), is_alpha_on_device_, is_beta_on_device_});
  add(question.numbers,
      {factor_of(alpha_, is_alpha_on_device_), factor_of(beta_, is_beta_on_device_), call.m, call.n,
       call.k, call.a.ld, call.b.ld, call.c.ld});
  if (call.batching != Batching::none) add(question.numbers, {call.count});
  if (call.batching == Batching::strided) {
    add(question.numbers, {call.a.stride, call.b.stride, call.c.stride});
  }
  return question;
}

void Gemm::run(const Job& job, const void* addend) const {
  Arguments arguments;
  arguments[Role::bias] = bytes_at(addend);
  arguments[Role::a] = bytes_at(call_.a.data);
  arguments[Role::b] = bytes_at(call_.b.data);
  arguments[Role::c] = bytes_at(call_.c.data);
  arguments.alpha = alpha_, arguments.beta = beta_;
  arguments.stream = uintptr_t(call_.stream);
  for (int index = 0; index < 3; ++index) {
    check_address({"abc"[index]}, call_, arguments.addresses[index], job.footprints[index]);
  }

  Copies copies(device_, arguments.stream);
  const auto keep_apart = [&](char* data, const Layout& layout) {
    const bool is_overwritten =
        job.writes_output && may_overlap(data, layout, arguments[Role::c], job.footprints[2]);
    return is_overwritten ? copies.of(data, layout) : data;
  };
  const auto keep_scalar_apart = [&](Scalar& scalar) {
    const Layout layout{{element_type(scalar_type(call_))}, device_, {}};
    scalar.integer = uintptr_t(keep_apart(reinterpret_cast<char*>(scalar.integer), layout));
  };
  arguments[Role::a] = keep_apart(arguments[Role::a], job.footprints[0]);
  arguments[Role::b] = keep_apart(arguments[Role::b], job.footprints[1]);
  if (is_alpha_on_device_) keep_scalar_apart(arguments.alpha);
  if (is_beta_on_device_) keep_scalar_apart(arguments.beta);
  run_first_that_fits(
      job, [&](const Plan& plan) { return run_with_pooled_workspace(plan, arguments); },
      [&](int refusals) {
        Question again = question();
        again.refusals = refusals;
        return job_for(again);
      });
}

}  // namespace tilewise::c
