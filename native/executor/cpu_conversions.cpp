// The CPU's plan for quantising and dequantising, as cpu/conversion.py encodes it.
#include "executor/plan.h"
#include "gemm/conversion.h"

namespace tilewise::executor {
namespace {

class Conversion : public Plan {
 public:
  explicit Conversion(Reader& in)
      : convert_(gemm::conversion_of(in.as<Isa>())),
        how_{in.as<gemm::Step>(),
             in.integer(),
             in.integer(),
             in.list([](Reader& in) {
               return gemm::Conversion::Axis{in.integer(), in.integer(), in.integer()};
             }),
             {in.encoding(), in.integer(), in.integer()},
             read_coding(in),
             in.as<int>()} {
    brief = in.flag();
  }

  void run(const Arguments& arguments) const override {
    char *given = arguments[Role::a], *result = arguments[Role::c];
    if (how_.step == gemm::Step::find_scales) return convert_(how_, given, nullptr, result);
    const bool encodes = how_.step == gemm::Step::encode;
    convert_(how_, encodes ? given : result, encodes ? result : given, arguments[Role::a_scales]);
  }

 private:
  gemm::Convert convert_;
  gemm::Conversion how_;
};

}  // namespace

gemm::Coding read_coding(Reader& in) {
  return {in.as<gemm::Format>(), in.flag(),    in.integer(), in.integer(), in.integer(),
          in.integer(),          in.integer(), in.integer(), in.integer(), in.flag()};
}

std::unique_ptr<Plan> read_conversion(Reader& in) { return std::make_unique<Conversion>(in); }

}  // namespace tilewise::executor
