#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "orefold/group.hpp"
#include "orefold/updates.hpp"
#include "reduce/any_group.hpp"
#include "reduce/copies.hpp"

namespace orefold {

/// A group of one Operation, whether a user's or a built-in algorithm's.
class OperationGroup : public AnyGroup {
 public:
  OperationGroup(const detail::Routines& routines, Index size, std::string name, Technique own = Technique::automatic);
  OperationGroup(OperationGroup&& other) noexcept;
  ~OperationGroup() override;

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) override;
  void close(Context& context, ReusableMemory& reusable) override;
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

  /// Lets worker 0 update the group before it is open. Its updates are recorded, and applied later. If one row makes
  /// too many to record, it calls `open_now`.
  void start_sample(Context& context, std::function<void()> open_now);
  bool sample_is_full() const;
  std::vector<Index> sampled_elements() const;

  detail::Binding binding(int worker);

  /// Gives the group elements that are an ordinary array, and returns them for the caller to fill.
  std::byte* overwrite(Context& context, const Plan& plan = {});

  /// Returns the result, once the group has been closed, overwritten, loaded or merged into.
  detail::GroupResult group_result() const { return {copies_, elements_, plan_}; }

 protected:
  const Elements& elements() const { return elements_; }

 private:
  class Worker;

  const detail::Routines& routines_;
  GroupSpec spec_;
  Plan plan_;
  std::shared_ptr<Copies> copies_;
  Elements elements_;
  std::function<void()> open_now_;
  bool is_batched_ = true;
  std::vector<std::unique_ptr<Worker>> workers_;  // Without batches, this holds only the worker that took a sample.
};

/// An OperationGroup whose operation is known at compile time, for built-in passes.
template <Operation Op>
class GroupOf final : public OperationGroup {
  using State = typename Op::State;

 public:
  GroupOf(Index size, std::string name, Technique own = Technique::automatic)
      : OperationGroup(detail::routines_of<Op>, size, std::move(name), own) {}

  /// Calls `work(Updates<Op>&)`.
  template <class Work>
  void update(int worker, const Work& work) {
    detail::ThreadUpdates<Op> updates(binding(worker));
    work(static_cast<Updates<Op>&>(updates));
    updates.flush();
  }

  void assign(Context& context, std::span<const State> states) {
    std::ranges::copy(states, reinterpret_cast<State*>(overwrite(context)));
  }

  const State& state(Index element) const { return elements().template at<State>(element); }
  Results<Op> results() const { return Results<Op>(group_result()); }
};

using Counts = GroupOf<Count>;
using Minima = GroupOf<Min<Index>>;

}  // namespace orefold
