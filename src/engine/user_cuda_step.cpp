#include <algorithm>

#include "core/gpu.hpp"
#include "core/message.hpp"
#include "engine/user_pass.hpp"
#include "orefold/error.hpp"
#include "reduce/operation_group.hpp"

namespace orefold {
namespace {

/// This is one copy for each lane of a warp. With that many, no two updates of one instruction can collide.
constexpr int most_copies = 32;

void check(const char* error_text) {
  if (error_text != nullptr)
    throw DeviceError(message("CUDA could not launch the function's kernel: ", error_text, "."));
}

/// The step that runs a caller's per-row function on a GPU.
class UserCudaStep final : public Step {
 public:
  UserCudaStep(const UserPass& pass, Shard& shard)
      : program_(*pass.program),
        records_faults_(!pass.checks_elements),
        shard_(shard),
        bindings_(program_.arguments.size()) {
    if (program_.on_gpu.fold == nullptr) {
      throw DeviceError(
          "The function has no GPU code. Include orefold/cuda.cuh and compile it with nvcc, or use the CPU.");
    }
    const Reduction shapes = pass.reduction(shard.columns());
    for (std::size_t position = 0; position < bindings_.size(); ++position) {
      const detail::Argument& argument = program_.arguments[position];
      bindings_[position].size = argument.size;
      if (argument.routines == nullptr) {
        bindings_[position].memory = copy_to_gpu(argument.constants, "an array");
      } else {
        groups_.push_back({position, shapes.groups()[groups_.size()]->spec(shard.context().config().technique)});
      }
    }
    place_groups();
    check(program_.on_gpu.clear(program_.function, bindings_.data()));
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    const detail::RowBlock rows{block.values, block.rows, block.columns, block.first_row};
    check(program_.on_gpu.fold(program_.function, rows, bindings_.data(), shared_bytes_));
  }

  void finish(Reduction& reduction) override {
    Context& context = shard_.context();
    for (std::size_t number = 0; number < groups_.size(); ++number) {
      const auto& [position, spec, plan] = groups_[number];
      const detail::DeviceBinding& binding = bindings_[position];
      Index fault = no_fault(spec);
      if (binding.fault != nullptr) gpu::copy(&fault, binding.fault, sizeof fault);
      if (fault != no_fault(spec)) detail::reject_element(fault, spec.size);
      std::byte* states = reduction.get<OperationGroup>(number).overwrite(context, plan);
      gpu::download(context.pool(), shard_.place(), states, binding.memory, spec.size * spec.state_bytes);
    }
  }

 private:
  /// A group, with its position among the arguments and its plan.
  struct PlannedGroup {
    std::size_t position;
    GroupSpec spec;
    Plan plan{};
  };

  /// Returns the value that means no fault, which is an element in range. An empty group has none, so it takes the
  /// least likely number.
  static Index no_fault(const GroupSpec& spec) { return spec.size > 0 ? 0 : INT64_MIN; }

  void* copy_to_gpu(std::span<const std::byte> bytes, std::string_view purpose) {
    std::byte* memory = buffers_.emplace_back(shard_.budget().allocate(std::ssize(bytes), purpose)).data();
    if (!bytes.empty()) gpu::copy(memory, bytes.data(), std::ssize(bytes));
    return memory;
  }

  /// Smaller groups come first for shared memory, because their updates collide most.
  void place_groups() {
    std::vector<PlannedGroup*> by_size;
    by_size.reserve(groups_.size());
    for (PlannedGroup& group : groups_) by_size.push_back(&group);
    std::ranges::sort(by_size, {},
                      [](const PlannedGroup* group) { return std::pair(bytes_on_gpu(group->spec), group->position); });
    for (PlannedGroup* group : by_size) {
      const GroupSpec& spec = group->spec;
      const Plan& plan = group->plan = plan_on_gpu(spec, detail::gpu_shared_bytes - shared_bytes_, most_copies);
      detail::DeviceBinding& binding = bindings_[group->position];
      std::byte* memory = buffers_.emplace_back(shard_.budget().allocate(plan.bytes, spec.name)).data();
      binding.memory = memory;
      binding.locks = reinterpret_cast<int*>(memory + round_up(spec.size * spec.state_bytes, 4));
      const Index clean = no_fault(spec);
      if (records_faults_)
        binding.fault = static_cast<Index*>(copy_to_gpu(std::as_bytes(std::span(&clean, 1)), spec.name));
      if (plan.technique != Technique::replication) continue;
      binding.copies = plan.copies;
      binding.copy_bytes = static_cast<int>(plan.bytes);
      binding.shared_offset = shared_bytes_;
      shared_bytes_ += static_cast<int>(round_up(plan.copies * plan.bytes, 64));
    }
    for (const PlannedGroup& group : groups_) shard_.context().report(group.plan);
  }

  const detail::Program& program_;
  bool records_faults_;
  Shard& shard_;
  std::vector<detail::DeviceBinding> bindings_;
  std::vector<PlannedGroup> groups_;
  std::vector<Buffer> buffers_;
  int shared_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const UserPass& pass, Shard& shard) {
  return std::make_unique<UserCudaStep>(pass, shard);
}

}  // namespace orefold
