// The CPU's plans for reductions and updates, as cpu/reduction.py and cpu/update.py encode them.
#include "executor/plan.h"
#include "reduce/catalogue.h"

namespace tilewise::executor {
namespace {

reduce::Place read_place(Reader& in) {
  return {in.integer(), in.integer(), in.integer(), in.integer(), in.integer(), in.integer()};
}

reduce::Loop read_loop(Reader& in) { return {in.integer(), read_place(in)}; }
reduce::Side read_side(Reader& in) { return {read_loop(in), in.integer()}; }
reduce::Input read_input(Reader& in) { return {in.encoding(), in.integer(), in.flag()}; }

class Reduction : public Plan {
 public:
  explicit Reduction(Reader& in)
      : kernels_(reduce::catalogue_of(in.as<Isa>())),
        plan_{in.as<decltype(plan_.term)>(),
              in.as<reduce::Method>(),
              in.flag(),
              in.flag(),
              in.flag(),
              in.as<int>(),
              in.as<Type>(),
              read_input(in),
              read_input(in),
              read_place(in),
              read_side(in),
              read_side(in),
              read_side(in),
              in.list(read_loop),
              in.list(read_loop),
              in.integer(),
              in.integer(),
              in.flag(),
              {in.number().as_real(), in.integer(), in.flag()}},
        y_(in.as<Role>()),
        threads_(in.as<int>()) {
    brief = in.flag();
  }

  void run(const Arguments& arguments) const override {
    kernels_.reduce(plan_, {arguments[Role::a], arguments[y_], arguments[Role::c]}, threads_);
  }

 private:
  reduce::Catalogue kernels_;
  reduce::Plan plan_;
  Role y_;
  int threads_;
};

class Update : public Plan {
 public:
  explicit Update(Reader& in)
      : kernels_(reduce::catalogue_of(in.as<Isa>())),
        plan_{in.as<Type>(), read_input(in),     read_input(in),
              read_side(in), in.list(read_loop), in.integer()},
        threads_(in.as<int>()) {
    brief = in.flag();
  }

  void run(const Arguments& arguments) const override {
    const reduce::Arrays arrays{arguments[Role::a], arguments[Role::a], arguments[Role::c]};
    kernels_.update(plan_, arrays, arguments.alpha, threads_);
  }

 private:
  reduce::Catalogue kernels_;
  reduce::UpdatePlan plan_;
  int threads_;
};

}  // namespace

std::unique_ptr<Plan> read_reduction(Reader& in) { return std::make_unique<Reduction>(in); }
std::unique_ptr<Plan> read_update(Reader& in) { return std::make_unique<Update>(in); }

}  // namespace tilewise::executor
