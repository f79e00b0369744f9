#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "reduce/any_group.hpp"
#include "reduce/shared_objects.hpp"
#include "reduce/top_rows.hpp"

namespace orefold {

/// A group of top-k lists, each of which keeps the rows with the lowest keys.
class TopLists final : public AnyGroup {
 public:
  TopLists(Index count, Index length, std::string name) : count_(count), length_(length), name_(std::move(name)) {}

  /// Returns the most bytes that a list takes in a pass on the CPU, without copies.
  static Index bytes_per_list(Index length) { return 5 * length * Index{sizeof(KeyedRow)} + 128; }

  /// Returns the highest key that the list can still keep. It falls as any worker offers rows.
  double ceiling(Index list) const { return ceilings_[list].load(std::memory_order_relaxed); }

  void offer(int worker, Index list, std::span<const KeyedRow> entries);

  /// Returns the lists as [list][length], ascending and padded with `no_entry`. They stay on the GPU if a step made
  /// them there.
  Buffer& totals() { return totals_; }

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) override;
  void close(Context& context, ReusableMemory& reusable) override;
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  Index bytes() const { return count_ * length_ * Index{sizeof(KeyedRow)}; }
  std::span<KeyedRow> list(Index number) const {
    return {totals_.data<KeyedRow>() + number * length_, std::size_t(length_)};
  }
  void bring_to_host(Context& context);

  Index count_;
  Index length_;
  std::string name_;
  Buffer totals_;
  std::vector<std::atomic<double>> ceilings_;
  std::unique_ptr<SharedObjects<TopRows>> shared_;
};

}  // namespace orefold
