#pragma once

#include <functional>
#include <utility>

#include "core/shared.hpp"

namespace orefold::cube::sql {

/// Counts the steps of an evaluation, and calls `check` at intervals, which may throw to end it. A step is a node of an
/// expression or a byte of text.
class WorkCounter {
 public:
  WorkCounter(Index interval, std::function<void()> check) : interval_(interval), check_(std::move(check)) {}

  void add(std::size_t steps) {
    steps_ += static_cast<Index>(steps);
    if (steps_ < interval_) return;
    steps_ = 0;
    check_();
  }

 private:
  Index steps_ = 0;
  Index interval_;
  std::function<void()> check_;
};

}  // namespace orefold::cube::sql
