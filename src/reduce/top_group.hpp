#pragma once

#include <memory>

#include "reduce/any_group.hpp"
#include "reduce/shared_objects.hpp"
#include "reduce/top_rows.hpp"

namespace orefold {

/// A group whose one element is a TopRows.
class TopGroup final : public AnyGroup {
 public:
  TopGroup(Index capacity, std::string name) : name_(std::move(name)), totals_(capacity) {}

  TopRows& totals() { return totals_; }

  /// Calls `work(cutoff, offer)`. Only an entry before `cutoff` can be kept, and `offer(entry)` tightens it.
  template <class Work>
  void update(int worker, const Work& work) {
    shared_->update(worker, [&](const auto& change) {
      KeyedRow cutoff{};
      change(0, [&](const TopRows& top) { cutoff = top.cutoff(); });
      work(std::as_const(cutoff), [&](const KeyedRow& entry) {
        if (!(entry < cutoff)) return;
        change(0, [&](TopRows& top) {
          top.add(entry);
          cutoff = top.cutoff();
        });
      });
    });
  }

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) override;
  void close(Context& context, ReusableMemory& reusable) override;
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  std::string name_;
  TopRows totals_;
  std::unique_ptr<SharedObjects<TopRows>> shared_;
};

}  // namespace orefold
