#pragma once

#include <span>
#include <stdexcept>
#include <utility>
#include <variant>
#include <vector>

#include "reduce/exact_sums.hpp"
#include "reduce/integers.hpp"
#include "reduce/top_rows.hpp"

namespace orefold {

/// What a pass folds its rows into: groups of elements, at most one of each kind.
/// No group's result depends on the order of updates or merges. Threads share one by replication.
class Reduction {
 public:
  template <class... Groups>
  static Reduction of(Groups... groups) {
    Reduction reduction;
    (reduction.groups_.emplace_back(std::move(groups)), ...);
    return reduction;
  }

  template <class Group>
  Group& get() {
    Group* group = find<Group>();
    if (group == nullptr) throw std::logic_error("this pass has no such group");
    return *group;
  }

  /// Roughly what a replica takes once it is in use.
  Index usual_bytes();

  /// Takes over the memory of a reduction that was merged away, where the shapes agree. Allocating it anew for each
  /// thread and each pass would cost as much as a short pass.
  void reuse(Reduction& spent);

  /// Empties the others, which come from the same pass, into this one.
  void merge(Context& context, std::span<Reduction* const> others);

  Bytes to_bytes() const;
  /// Fills a fresh reduction of the pass that `bytes` came from.
  void load(std::span<const std::byte> bytes);

 private:
  template <class Group>
  Group* find() {
    for (auto& group : groups_) {
      if (auto* found = std::get_if<Group>(&group)) return found;
    }
    return nullptr;
  }

  std::vector<std::variant<ExactSums, Counts, Minima, TopRows>> groups_;
};

}  // namespace orefold
