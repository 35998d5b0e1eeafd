// Stands in for cublasLtMatmul: d = activation(alpha·op(a)·op(b) + beta·c + bias).
#include <cstring>

#include "hook/judge.h"
#include "hook/real.h"

namespace tilewise::hook {
namespace {

// The numbers of cublasLt.h.
enum class OfLayout { type, order, rows, columns, ld, count, stride, plane_offset, batch_mode };
enum class OfProduct {
  compute_type,
  scale_type,
  pointer_mode,
  transa,
  transb,
  transc,
  fill_mode,
  epilogue,
  bias,
  bias_stride = 10,
  a_scale = 17,
  b_scale,
  c_scale,
  d_scale,
  d_maximum,
  bias_type = 26,
  alpha_stride = 39,
  beta_stride,
  invariance,
};
constexpr int kInvarianceUnset = 0x8000;
constexpr int kFillAll = 2;
constexpr int kPlain = 1, kRelu = 2, kBias = 4, kGelu = 32;

using Descriptor = const void*;

struct LtMatrix {
  const void* data;
  Descriptor layout;
};

class Matmul {
 public:
  Matmul(Caller& caller, Descriptor product, LtMatrix a, LtMatrix b, LtMatrix c, LtMatrix d)
      : caller_(caller), product_(product), a_(a), b_(b), c_(c), d_(d) {}

  // Reads only what most calls are left for.
  bool read_sizes(c::Call& call) {
    call.a.type = get<int>(a_, OfLayout::type), call.transa = get<int>(OfProduct::transa);
    call.transb = get<int>(OfProduct::transb);
    call.m = get<int64_t>(d_, OfLayout::rows), call.n = get<int64_t>(d_, OfLayout::columns);
    call.k = get<int64_t>(a_, call.transa ? OfLayout::rows : OfLayout::columns);
    call.count = get<int>(d_, OfLayout::count);
    return is_ordinary_;
  }

  // False for all that our kernels lack, or that cuBLAS may refuse.
  bool read_rest(c::Offer& offer) {
    c::Call& call = offer.call;
    call.compute_type = get<int>(OfProduct::compute_type);
    call.batching = c::Batching::strided;
    call.a = read(a_, call.transa, call.m, call.k, call.count);
    call.b = read(b_, call.transb, call.k, call.n, call.count);
    call.c = read(d_, TILEWISE_OP_N, call.m, call.n, call.count);
    const unsigned pointer_mode = get<int>(OfProduct::pointer_mode);
    call.has_device_scalars = pointer_mode == TILEWISE_POINTER_MODE_DEVICE;
    require(pointer_mode <= TILEWISE_POINTER_MODE_DEVICE && call.beta);
    require(get<int>(OfProduct::scale_type) == c::scalar_type(call));
    require(get<int>(OfProduct::transc) == 0 && get<int>(OfProduct::fill_mode) == kFillAll);
    for (int scale = int(OfProduct::a_scale); scale <= int(OfProduct::d_maximum); ++scale) {
      require(!get<void*>(OfProduct(scale)));
    }
    require(call.count == 1 ||
            !(get<int64_t>(OfProduct::alpha_stride) || get<int64_t>(OfProduct::beta_stride)));
    if (is_ordinary_) read_epilogue(offer);
    return is_ordinary_;
  }

  bool asks_for_invariance() { return get<int>(OfProduct::invariance) & ~kInvarianceUnset; }

 private:
  using Getter = int (*)(Descriptor, int, void*, size_t, size_t*);

  void require(bool holds) { is_ordinary_ &= holds; }

  template <class T>
  static bool ask(Getter getter, Descriptor descriptor, int attribute, T& value) {
    size_t size;
    return getter && descriptor && getter(descriptor, attribute, &value, sizeof value, &size) == 0;
  }

  template <class T>
  T get(const LtMatrix& matrix, OfLayout attribute) {
    static Function getter{"cublasLtMatrixLayoutGetAttribute"};
    T value{};
    const bool is_known = ask(caller_.find<Getter>(getter), matrix.layout, int(attribute), value);
    require(is_known || attribute == OfLayout::batch_mode);  // That came in 12.9.
    return value;
  }

  template <class T>
  T get(OfProduct attribute) {
    static Function getter{"cublasLtMatmulDescGetAttribute"};
    T value{};
    const bool is_known = ask(caller_.find<Getter>(getter), product_, int(attribute), value);
    require(is_known || attribute >= OfProduct::alpha_stride);  // Those came after 13.1.
    return value;
  }

  // The sizes are those after the op.
  c::Matrix read(const LtMatrix& matrix, int op, int64_t rows, int64_t columns, int64_t count) {
    require(get<int64_t>(matrix, OfLayout::rows) == (op ? columns : rows));
    require(get<int64_t>(matrix, OfLayout::columns) == (op ? rows : columns));
    require(get<int>(matrix, OfLayout::count) == count);
    require(!get<int>(matrix, OfLayout::order) && !get<int>(matrix, OfLayout::batch_mode));
    require(!get<int64_t>(matrix, OfLayout::plane_offset));
    return {matrix.data, get<int>(matrix, OfLayout::type), get<int64_t>(matrix, OfLayout::ld),
            count > 1 ? get<int64_t>(matrix, OfLayout::stride) : 0};
  }

  // Our epilogue has one addend, which is c or the bias.
  void read_epilogue(c::Offer& offer) {
    c::Call& call = offer.call;
    const int epilogue = get<int>(OfProduct::epilogue), activation = epilogue & ~kBias;
    require(epilogue == kPlain || epilogue == kBias || activation == kRelu || activation == kGelu);
    offer.activation = activation == kRelu   ? c::Activation::relu
                       : activation == kGelu ? c::Activation::gelu_tanh
                                             : c::Activation::none;
    const Scalars scalars = scalars_of(c::scalar_type(call));
    require(epilogue == kPlain || scalars.real_one);
    constexpr char kZeros[16] = {};
    const bool reads_c = call.has_device_scalars || std::memcmp(call.beta, kZeros, scalars.size);
    if (epilogue & kBias) {
      const int type = get<int>(OfProduct::bias_type);
      offer.addend = {get<void*>(OfProduct::bias), call.c.type, 0,
                      get<int64_t>(OfProduct::bias_stride)};
      require(!reads_c && offer.addend.data && (type == c::kNoType || type == call.c.type));
      require(call.a.type != TILEWISE_R_8I);
      call.beta = scalars.real_one;
    } else if (reads_c) {
      const c::Matrix c = read(c_, TILEWISE_OP_N, call.m, call.n, call.count), &d = call.c;
      require(c.data && c.type == d.type && c.ld >= call.m);
      if (c.data != d.data || c.ld != d.ld || c.stride != d.stride) offer.addend = c;
    }
  }

  struct Scalars {
    size_t size;
    const void* real_one;  // Null unless they are real floats.
  };

  static Scalars scalars_of(tilewiseDataType_t type) {
    static constexpr uint16_t kHalf = 0x3c00;
    static constexpr float kSingle = 1;
    static constexpr double kDouble = 1;
    // clang-format off
    switch (type) {
      case TILEWISE_R_16F: return {2, &kHalf};
      case TILEWISE_R_32F: return {4, &kSingle};
      case TILEWISE_R_64F: return {8, &kDouble};
      case TILEWISE_R_32I: return {4, nullptr};
      case TILEWISE_C_32F: return {8, nullptr};
      case TILEWISE_C_64F: return {16, nullptr};
      default: return {0, nullptr};
    }
    // clang-format on
  }

  Caller& caller_;
  const Descriptor product_;
  const LtMatrix a_, b_, c_, d_;
  bool is_ordinary_ = true;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] int cublasLtMatmul(
    void* handle, Descriptor product, const void* alpha, const void* a, Descriptor a_layout,
    const void* b, Descriptor b_layout, const void* beta, const void* c, Descriptor c_layout,
    void* d, Descriptor d_layout, const void* algo, void* workspace, size_t workspace_size,
    tilewiseStream_t stream) {
  static Function function{"cublasLtMatmul"};
  Caller& caller = Caller::at(__builtin_return_address(0));
  const auto real = caller.find<decltype(&cublasLtMatmul)>(function);
  if (!real) return TILEWISE_STATUS_NOT_INITIALIZED;
  if (!caller.is_cublas && handle) {
    Matmul matmul(caller, product, {a, a_layout}, {b, b_layout}, {c, c_layout}, {d, d_layout});
    c::Offer offer{};
    offer.call.alpha = alpha, offer.call.beta = beta, offer.call.stream = stream;
    Verdict verdict{false,
                    matmul.read_sizes(offer.call) ? why_leave_at_once(offer.call) : "unsupported"};
    if (!verdict.why) {
      verdict = matmul.read_rest(offer) ? judge(offer, matmul.asks_for_invariance())
                                        : Verdict{false, "unsupported"};
    }
    record(function.name, offer.call, verdict);
    if (verdict.is_taken) return verdict.status;
  }
  return real(handle, product, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout,
              algo, workspace, workspace_size, stream);
}

}  // namespace tilewise::hook
