// The CPU's plans for products. Each is read as the `encode` of its class in cpu/ writes it.
#include <optional>
#include <utility>

#include "executor/plan.h"
#include "gemm/grouped.h"
#include "gemm/staged.h"
#include "gemm/vector.h"
#include "ladder/ladder.h"

namespace tilewise::executor {
namespace {

gemm::Matrix read_matrix(Reader& in) { return {in.encoding(), in.integer(), in.integer()}; }

gemm::BatchAxis read_batch_axis(Reader& in) {
  return {in.integer(), in.integer(), in.integer(), in.integer(), in.integer()};
}

std::optional<gemm::Matrix> read_optional(Reader& in) {
  if (!in.flag()) return {};
  return read_matrix(in);
}

std::optional<gemm::Coding> read_optional_coding(Reader& in) {
  if (!in.flag()) return {};
  return read_coding(in);
}

std::optional<gemm::Modes> read_optional_modes(Reader& in) {
  const auto read_mode = [](Reader& in) { return gemm::Mode{in.integer(), in.integer()}; };
  if (!in.flag()) return {};
  return gemm::Modes{in.list(read_mode), in.list(read_mode)};
}

gemm::Activation read_activation(Reader& in) {
  gemm::Activation activation{in.as<gemm::ActivationKind>(), in.as<int>()};
  if (activation.count > activation.kLong) throw std::logic_error("a polynomial is too long");
  for (int at = 0; at < activation.count; ++at) {
    activation.coefficients[at] = float(in.number().as_real());
  }
  activation.logistic = in.flag();
  return activation;
}

gemm::Problem read_problem(Reader& in) {
  return {in.integer(),
          in.integer(),
          in.integer(),
          in.list(read_batch_axis),
          read_matrix(in),
          read_matrix(in),
          read_matrix(in),
          in.as<Type>(),
          in.flag(),
          {in.flag(), in.flag(), read_activation(in)},
          read_optional(in),
          read_optional(in).value_or(gemm::Matrix{}),
          in.flag(),
          read_optional_coding(in),
          read_optional_coding(in),
          read_optional_modes(in),
          read_optional_modes(in)};
}

// `swapped` is for a plan of cᵀ = bᵀ @ aᵀ.
gemm::Arguments kernel_arguments(const Arguments& given, bool swapped) {
  const gemm::Arguments arguments{
      given[Role::a],       given[Role::b],       given[Role::c],    given.alpha,
      given.beta,           given[Role::resumed], given[Role::bias], given[Role::a_scales],
      given[Role::b_scales]};
  return swapped ? gemm::swapped(arguments) : arguments;
}

// What an integer method needs of the operands' values.
struct Condition {
  std::optional<gemm::Range> a, b;
  std::optional<uint64_t> product;  // The most that the largest magnitudes may give.

  static std::optional<gemm::Range> read_range(Reader& in) {
    if (!in.flag()) return {};
    return gemm::Range{in.integer(), in.as<uint64_t>()};
  }

  explicit Condition(Reader& in) : a(read_range(in)), b(read_range(in)) {
    if (in.flag()) product = in.as<uint64_t>();
  }

  bool holds(gemm::Range x, gemm::Range y) const {
    const auto within = [](gemm::Range found, std::optional<gemm::Range> limits) {
      return !limits || (limits->least <= found.least && found.greatest <= limits->greatest);
    };
    const auto magnitude = [](gemm::Range range) -> unsigned __int128 {
      return std::max(-uint64_t(range.least), range.greatest);
    };
    return within(x, a) && within(y, b) && (!product || magnitude(x) * magnitude(y) <= *product);
  }
};

// The distinct elements of an integer operand.
struct Values {
  Encoding encoding;
  std::vector<gemm::Loop> loops;

  explicit Values(Reader& in)
      : encoding(in.encoding()),
        loops(in.list([](Reader& in) { return gemm::Loop{in.integer(), in.integer()}; })) {}

  gemm::Range scan(const gemm::Packing& packing, char* data, int threads) const {
    if (encoding.type == Type::boolean) return {0, 1};
    return gemm::find_range(packing, encoding, data, loops, threads);
  }
};

gemm::Schedule read_schedule(Reader& in) {
  return {in.flag(),    in.flag(),    in.flag(),    in.flag(),    in.flag(),
          in.integer(), in.integer(), in.integer(), in.integer(), in.integer(),
          in.integer(), in.integer(), in.integer(), in.as<int>()};
}

gemm::Plan read_route(Reader& in, Isa isa) {
  gemm::Plan plan{};
  const std::vector<gemm::Kernel>& kernels = gemm::kernels_of(in.as<Isa>());
  plan.kernel = kernels.at(in.integer());
  if (in.flag()) plan.weights = gemm::weight_kernel(isa, in.as<gemm::Weight>());
  plan.problem = read_problem(in);
  plan.schedule = read_schedule(in);
  plan.packing = &gemm::packing_of(isa);
  return plan;
}

// One kernel, and how the arrays reach it.
struct Route {
  Condition condition;
  bool swapped;
  gemm::Plan plan;
  std::unique_ptr<gemm::Plan> symmetric;  // For when b is a, transposed.

  Route(Reader& in, Isa isa) : condition(in), swapped(in.flag()), plan(read_route(in, isa)) {
    if (!in.flag()) return;
    symmetric = std::make_unique<gemm::Plan>(plan);
    symmetric->schedule = read_schedule(in);
  }
};

// The first route that is exact for the values. The last is so for any.
class Product : public Plan {
 public:
  Product(Reader& in, Isa isa)
      : packing_(gemm::packing_of(isa)),
        routes_(in.list([&](Reader& in) { return Route(in, isa); })),
        values_(in.list([](Reader& in) { return Values(in); })),
        threads_(in.as<int>()) {
    brief = in.flag();
  }

  void run(const Arguments& arguments) const override {
    const Route* route = routes_.data();
    const bool symmetric = route->symmetric && arguments[Role::a] == arguments[Role::b];
    if (routes_.size() > 1) {
      const gemm::Range a = values_[0].scan(packing_, arguments[Role::a], threads_);
      const gemm::Range b = symmetric ? a : values_[1].scan(packing_, arguments[Role::b], threads_);
      while (!route->condition.holds(a, b)) ++route;
    }
    gemm::multiply(symmetric ? *route->symmetric : route->plan,
                   kernel_arguments(arguments, route->swapped));
  }

 private:
  const gemm::Packing& packing_;
  std::vector<Route> routes_;
  std::vector<Values> values_;
  int threads_;
};

class GroupedProduct : public Plan {
 public:
  GroupedProduct(Reader& in, Isa isa)
      : plan_{in.list([=](Reader& in) {
                return gemm::Tier{in.integer(), in.as<gemm::Cut>(), in.flag(), read_route(in, isa)};
              }),
              in.as<Type>(), in.integer(), in.as<int>()} {}

  void run(const Arguments& arguments) const override {
    gemm::multiply(plan_, kernel_arguments(arguments, false), arguments[Role::ends]);
  }

 private:
  gemm::GroupedPlan plan_;
};

gemm::StagedPlan read_staged(Reader& in, Isa isa) {
  return {read_problem(in), (in.flag(), read_route(in, isa)),  // A tile is never swapped.
          in.integer(),     in.integer(),
          in.integer(),     in.integer(),
          in.as<int>()};
}

class ModularProduct : public Plan {
 public:
  ModularProduct(Reader& in, Isa isa)
      : multiply_(gemm::staged_kernels(isa).modular),
        plan_(read_staged(in, isa)),
        basis_{in.as<uint64_t>(), in.as<uint64_t>(), in.list([](Reader& in) {
                 return gemm::Basis::Modulus{in.integer(), in.integer(), in.as<uint64_t>()};
               })} {}

  void run(const Arguments& arguments) const override {
    multiply_(plan_, basis_, kernel_arguments(arguments, false));
  }

 private:
  decltype(gemm::StagedKernels::modular) multiply_;
  gemm::StagedPlan plan_;
  gemm::Basis basis_;
};

class WideSumsProduct : public Plan {
 public:
  WideSumsProduct(Reader& in, Isa isa)
      : multiply_(gemm::staged_kernels(isa).wide_sums),
        plan_{read_problem(in), &gemm::packing_of(isa), in.as<uint64_t>(), in.as<int>()} {
    brief = in.flag();
  }

  void run(const Arguments& arguments) const override {
    multiply_(plan_, kernel_arguments(arguments, false));
  }

 private:
  decltype(gemm::StagedKernels::wide_sums) multiply_;
  gemm::WideSumsPlan plan_;
};

class ExactProduct : public Plan {
 public:
  ExactProduct(Reader& in, Isa isa)
      : multiply_(gemm::staged_kernels(isa).exact), plan_(read_staged(in, isa)) {}

  void run(const Arguments& arguments) const override {
    multiply_(plan_, kernel_arguments(arguments, false));
  }

 private:
  decltype(gemm::StagedKernels::exact) multiply_;
  gemm::StagedPlan plan_;
};

class VectorProduct : public Plan {
 public:
  explicit VectorProduct(Reader& in) {
    const Isa isa = in.as<Isa>();
    swapped_ = in.flag();
    plan_.problem = read_problem(in);
    plan_.schedule = {in.flag() ? gemm::Form::dot : gemm::Form::outer,
                      in.as<Type>(),
                      in.flag(),
                      in.flag(),
                      in.integer(),
                      in.integer(),
                      in.integer(),
                      in.integer(),
                      in.integer(),
                      in.as<int>()};
    plan_.kernel = gemm::vector_kernel(isa, plan_.schedule.element, plan_.schedule.form);
    plan_.packing = &gemm::packing_of(isa);
    brief = in.flag();
  }

  void run(const Arguments& arguments) const override {
    gemm::multiply(plan_, kernel_arguments(arguments, swapped_));
  }

 private:
  bool swapped_;
  gemm::VectorPlan plan_;
};

class Rung : public Plan {
 public:
  explicit Rung(Reader& in)
      : plan_{read_problem(in), in.as<ladder::Loop>(), in.integer(), in.as<Isa>(), in.as<int>()} {}

  void run(const Arguments& arguments) const override {
    ladder::multiply(plan_, kernel_arguments(arguments, false));
  }

 private:
  ladder::Plan plan_;
};

}  // namespace

std::unique_ptr<Plan> read_product(Reader& in) {
  return std::make_unique<Product>(in, in.as<Isa>());
}
std::unique_ptr<Plan> read_grouped_product(Reader& in) {
  return std::make_unique<GroupedProduct>(in, in.as<Isa>());
}
std::unique_ptr<Plan> read_modular_product(Reader& in) {
  return std::make_unique<ModularProduct>(in, in.as<Isa>());
}
std::unique_ptr<Plan> read_wide_sums_product(Reader& in) {
  return std::make_unique<WideSumsProduct>(in, in.as<Isa>());
}
std::unique_ptr<Plan> read_exact_product(Reader& in) {
  return std::make_unique<ExactProduct>(in, in.as<Isa>());
}
std::unique_ptr<Plan> read_rung(Reader& in) { return std::make_unique<Rung>(in); }
std::unique_ptr<Plan> read_vector_product(Reader& in) {
  return std::make_unique<VectorProduct>(in);
}

}  // namespace tilewise::executor
