#include <array>

#include "jit/compiled_pass.hpp"
#include "orefold/detail/routines.hpp"

namespace orefold::jit {
namespace {

/// A thread's own copy takes its updates in batches this short, so that the next rows arrive from memory meanwhile.
constexpr Index short_batch = 64;
constexpr Index longest_update_bytes = 16;

/// One thread's queue for one group, during one block. It feeds the group's batch, or the thread's own copy.
class GroupQueue : public UpdateQueue {
 public:
  /// An exception cannot pass through the compiled loop, so it is left in `error`.
  template <class Op>
  void open(const detail::Binding& binding, std::exception_ptr& error) {
    constexpr Index update_bytes = sizeof(detail::Update<Op>);
    static_assert(update_bytes == (std::is_same_v<Op, Count> ? 8 : longest_update_bytes), "the loop writes these");
    binding_ = &binding;
    error_ = &error;
    const bool is_batched = binding.batch != nullptr;
    begin = is_batched ? static_cast<std::byte*>(binding.batch->updates) : own_updates_.data();
    end = begin + (is_batched ? detail::batch_updates : short_batch) * update_bytes;
    submit = is_batched ? submit_batch<Op> : update_own_copy<Op>;
    counts = std::is_same_v<Op, Count> && !is_batched ? static_cast<Count::State*>(binding.memory) : nullptr;
  }

 private:
  template <class Op>
  static void submit_batch(UpdateQueue* queue, std::byte* written) noexcept {
    const auto& self = *static_cast<GroupQueue*>(queue);
    if (written == self.begin || *self.error_) return;
    try {
      self.binding_->batch->submit((written - self.begin) / Index{sizeof(detail::Update<Op>)});
    } catch (...) {
      *self.error_ = std::current_exception();
    }
  }

  template <class Op>
  static void update_own_copy(UpdateQueue* queue, std::byte* written) noexcept {
    const auto& self = *static_cast<GroupQueue*>(queue);
    auto* states = static_cast<typename Op::State*>(self.binding_->memory);
    const auto* last = reinterpret_cast<const detail::Update<Op>*>(written);
#pragma GCC unroll 4
    for (const auto* update = reinterpret_cast<const detail::Update<Op>*>(self.begin); update != last; ++update) {
      Op::update(states[update->element], update->value);
    }
  }

  const detail::Binding* binding_;
  std::exception_ptr* error_;
  alignas(Index) std::array<std::byte, short_batch * longest_update_bytes> own_updates_;
};

/// The step that gives a C++ function's step a compiled loop to run.
class CompiledCpuStep final : public Step {
 public:
  CompiledCpuStep(const CompiledPass& pass, Shard& shard)
      : kinds_(pass.arguments.kinds()),
        shapes_(pass.shapes),
        loop_(reinterpret_cast<RowLoop*>(backend()(pass.code, false))),
        program_(pass.program()) {
    program_.function = this;
    program_.on_cpu = fold_block;
    step_ = orefold::cpu_step(UserPass{&program_}, shard);
  }

  Needs needs() const override { return step_->needs(); }
  void process(const Block& block, Reduction& reduction) override { step_->process(block, reduction); }
  void finish(Reduction& reduction) override { step_->finish(reduction); }

 private:
  static void fold_block(const void* function, const detail::RowBlock& block, const detail::Binding* bindings) {
    const auto& self = *static_cast<const CompiledCpuStep*>(function);
    std::array<GroupQueue, max_arguments> queues;
    std::array<void*, max_arguments> arguments{};
    std::exception_ptr error;
    for (std::size_t position = 0; position < self.kinds_.size(); ++position) {
      arguments[position] = bindings[position].memory;
      with_operation(self.kinds_[position], [&]<class Op>(Op /*operation*/) {
        queues[position].open<Op>(bindings[position], error);
        arguments[position] = static_cast<UpdateQueue*>(&queues[position]);
      });
    }
    Failure failure;
    self.loop_(&block, 0, 1, arguments.data(), self.shapes_.data(), &failure);
    if (error) std::rethrow_exception(error);
    if (failure.report != nullptr) {
      throw RowError(failure.row, Bytes(failure.report, failure.report + failure.report_bytes));
    }
  }

  std::span<const ArgumentKind> kinds_;
  std::span<const Index> shapes_;
  RowLoop* loop_;
  detail::Program program_;
  std::unique_ptr<Step> step_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const CompiledPass& pass, Shard& shard) {
  return std::make_unique<CompiledCpuStep>(pass, shard);
}

}  // namespace orefold::jit
