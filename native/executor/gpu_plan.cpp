// Launches in order on one stream, as gpu/launch.py encodes them.
//
// A kernel takes one struct. All of it is filled in when the plan is read, but for the fields that
// change from call to call: addresses, tensor maps and scalars.
#include <cstring>

#include "executor/plan.h"
#include "executor/runtime.h"

namespace tilewise::executor {
namespace {

constexpr size_t kMostArgumentBytes = 4096;  // A limit of CUDA's.

// The values are those of `Fill` in gpu/arguments.py.
enum class Fill { integer, flag, real, address, tensor_map, scalars };

// A placeholder for an address is (role + 1) << kRoleShift, plus an offset.
constexpr int kRoleShift = 58;

struct LateField {
  Fill fill;
  int32_t position;
  Role role;
  int64_t offset;
};

template <class T>
void put(char* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

void put_scalar(char* target, const Scalar& scalar) {
  scalar.integer ? put(target, scalar.integer) : put(target, scalar.number);
}

class Launch {
 public:
  explicit Launch(Reader& in)
      : kernel_(in.kernel()),
        grid_{in.as<uint32_t>(), in.as<uint32_t>(), in.as<uint32_t>(), in.as<uint32_t>(),
              in.flag()},
        has_tma_(in.flag()),
        size_(in.as<size_t>()) {
    if (size_ > kMostArgumentBytes) throw std::logic_error("a kernel's arguments are too large");
    fixed_.reserve(1024);
    for (int64_t count = in.integer(); count > 0; --count) read_field(in);
  }

  void run(Runtime& runtime, const Arguments& arguments, bool is_captured) const {
    alignas(64) char bytes[kMostArgumentBytes];
    std::memcpy(bytes, fixed_.data(), fixed_.size());
    std::memset(bytes + fixed_.size(), 0, size_ - fixed_.size());
    for (const LateField& field : late_) {
      char* target = bytes + field.position;
      if (field.fill == Fill::scalars) {
        put_scalar(target, arguments.alpha);
        put_scalar(target + sizeof arguments.alpha.number, arguments.beta);
        continue;
      }
      put(target, uintptr_t(arguments[field.role]) + field.offset);
      if (field.fill == Fill::tensor_map && has_tma_) {
        runtime.encode(*reinterpret_cast<TensorMap*>(target));
      }
    }
    if (is_captured) kernel_->is_in_graph = true;
    Runtime::Grid grid = grid_;
    grid.overlaps &= !is_captured;  // Graphs have no such edges before CUDA 12.3.
    runtime.launch(kernel_->code(), grid, arguments.stream, bytes);
  }

 private:
  void read_field(Reader& in) {
    const int64_t place = in.integer();
    const Fill fill = Fill(place & 7);
    const size_t width = place >> 3 & 63, position = place >> 9;
    const Number value = in.number();
    if (position + width > size_) throw std::logic_error("a field lies outside its struct");
    if (fill == Fill::scalars) return late_.push_back({fill, int32_t(position), {}, 0});
    if (!value.is_true()) return;
    if (fill >= Fill::address) {
      const int64_t slot = (value.bits + (int64_t{1} << (kRoleShift - 1))) >> kRoleShift;
      if (slot < 1 || slot > int(Role::workspace) + 1) throw std::logic_error("a bad placeholder");
      return late_.push_back(
          {fill, int32_t(position), Role(slot - 1), value.bits - (slot << kRoleShift)});
    }
    if (fixed_.size() < position + width) fixed_.resize(position + width);
    char* target = fixed_.data() + position;
    if (fill == Fill::flag) return put(target, true);
    if (fill == Fill::real) return put(target, float(value.as_real()));
    if (width == 8) return put(target, value.bits);
    width == 4 ? put(target, uint32_t(value.bits)) : put(target, uint8_t(value.bits));
  }

  std::shared_ptr<GpuKernel> kernel_;
  Runtime::Grid grid_;
  bool has_tma_;
  size_t size_;
  std::vector<char> fixed_;  // Without the zeros at its end, which are most of it.
  std::vector<LateField> late_;
};

class Launches : public Plan {
 public:
  explicit Launches(Reader& in) {
    device = in.as<int>();
    workspace = in.integer();
    launches_ = in.list([](Reader& in) { return Launch(in); });
    has_leaner = in.flag();
  }

  void run(const Arguments& arguments) const override {
    Runtime& gpu = runtime();
    const CurrentDevice current(device);
    const bool is_captured = arguments.stream && gpu.is_capturing(arguments.stream);
    for (const Launch& launch : launches_) {
      try {
        launch.run(gpu, arguments, is_captured);
      } catch (const std::runtime_error& error) {
        if (&launch == &launches_.front()) throw;
        throw PartlyLaunched(error.what());
      }
    }
  }

 private:
  std::vector<Launch> launches_;
};

}  // namespace

std::unique_ptr<Plan> read_launches(Reader& in) { return std::make_unique<Launches>(in); }

}  // namespace tilewise::executor
