#pragma once

#include <atomic>

#include "kernels/keyed/records.hpp"
#include "reduce/any_group.hpp"

namespace orefold::metrics {

/// A row as an ROC curve needs it. It is also a record of two words, which `keyed::Vectors` can sort.
struct RankedRow {
  keyed::Word key;     ///< This orders the rows by score.
  keyed::Word weight;  ///< These are the bits of the weight, which is negated for a row outside the positive class.

  OREFOLD_SHARED static RankedRow of(keyed::Word key, double weight, bool is_positive) {
    return {key, bits_as<keyed::Word>(weight) | keyed::Word{!is_positive} << 63};
  }

  double positive_weight() const { return bits_as<double>(weight & ((weight >> 63) - 1)); }
  double negative_weight() const { return positive_weight() - bits_as<double>(weight); }
};

/// A group that gathers up to `capacity` rows on the host, in any order.
class RankedRows final : public AnyGroup {
 public:
  explicit RankedRows(Index capacity) : capacity_(capacity) {}

  /// Sorts the rows by key, which takes as much memory again.
  std::span<const RankedRow> sorted(Context& context);

  /// A GPU's step calls this in place of `open`, with the number of rows that it has found.
  void allocate(Context& context, Index rows);

  /// Returns the places for `count` more rows, for the caller to fill. Any thread may call it.
  RankedRow* claim(Index count);

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) override;
  void close(Context& /*context*/, ReusableMemory& /*reusable*/) override {}
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  Index capacity_;
  Index allocated_ = 0;
  Buffer memory_;
  std::unique_ptr<std::atomic<Index>> count_ = std::make_unique<std::atomic<Index>>(0);
};

}  // namespace orefold::metrics
