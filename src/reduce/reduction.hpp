#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "reduce/any_group.hpp"

namespace orefold {

/// The reduction object: the groups that a pass folds its rows into. No group's result depends on the order of updates
/// or merges.
class Reduction {
 public:
  template <class... Groups>
  static Reduction of(Groups... groups) {
    Reduction reduction;
    (reduction.add(std::move(groups)), ...);
    return reduction;
  }

  template <class Kind>
  void add(Kind group) {
    groups_.push_back(std::make_unique<Kind>(std::move(group)));
  }

  /// Returns the group at this position, which must be of this kind.
  template <class Kind>
  Kind& get(std::size_t position = 0) const {
    return dynamic_cast<Kind&>(*groups_.at(position));
  }

  std::span<const std::unique_ptr<AnyGroup>> groups() const { return groups_; }

  /// Returns the least memory with which CPU workers can fold into it.
  Index least_bytes(Technique usual) const;

  /// Empties a reduction of the same pass into this one.
  void merge(Context& context, Reduction& other);

  Bytes to_bytes() const;
  /// Fills a fresh reduction of the pass that `bytes` came from.
  void load(Context& context, std::span<const std::byte> bytes);

 private:
  std::vector<std::unique_ptr<AnyGroup>> groups_;
};

}  // namespace orefold
