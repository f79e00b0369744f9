#pragma once

#include <optional>

#include "engine/row_state_use.hpp"
#include "engine/row_store.hpp"

namespace orefold {

/// A record for each of a shard's rows that passes hand on, such as a boosted model's margin. It spills when memory is
/// short, and never vanishes. Its version tells a step what the records hold. It has none when it is new, and after a
/// pass that was changing it has failed.
class RowState {
 public:
  explicit RowState(RowStore records) : records_(std::move(records)) {}

  std::optional<Index> version(Index model) const { return model == model_ ? version_ : std::nullopt; }
  Index row_bytes() const { return records_.row_bytes(); }
  Index scratch_bytes() const { return records_.scratch_bytes(); }
  void spill() { records_.spill(); }

  /// Starts a pass. If the state already has the version that the pass leaves, the pass only reads.
  void begin_pass(const RowStateUse& use) {
    has_records_ = version(use.model).has_value();
    if (version(use.model) != use.version) version_.reset();
    model_ = use.model;
    next_version_ = use.version;
  }

  /// Returns a block's records, on the shard's device. Without an earlier version, their bytes are arbitrary.
  std::byte* load(Index first, Index count, std::byte* scratch) const {
    return has_records_ ? records_.load(first, count, scratch) : records_.address(first, scratch);
  }

  void store(Index first, Index count, const std::byte* records) const {
    if (!version_) records_.store(first, count, records);
  }

  /// Ends a pass in which every block has succeeded.
  void end_pass() { version_ = next_version_; }

 private:
  RowStore records_;
  std::optional<Index> version_;
  Index model_ = 0;
  Index next_version_ = 0;
  bool has_records_ = false;
};

}  // namespace orefold
