#pragma once

#include <functional>
#include <vector>

#include "core/context.hpp"
#include "orefold/detail/layout.hpp"
#include "reduce/planner.hpp"

namespace orefold {

using detail::Elements;

/// The memory of a group under a plan: a copy for each worker, or one that they share.
class Copies {
 public:
  /// Constructs the elements from `first` up to `last`.
  using Clear = std::function<void(const Elements& elements, Index first, Index last)>;

  /// Throws a LimitError if the plan does not fit.
  Copies(Context& context, const GroupSpec& spec, const Plan& plan, Clear clear);

  /// Returns the worker's copy. Workers call this at the same time, and each makes its own copy on first use, which
  /// puts it near that worker's core.
  const Elements& of(int worker);

  /// Returns the copies that have been made.
  std::vector<Elements> all() const;

  /// Frees every copy but the first of `all`, and returns that one.
  Elements keep_first(Context& context);

 private:
  struct Copy {
    Buffer memory;
    Elements elements;
  };

  Copy allocate();

  Clear clear_;
  Elements shape_;
  Index copy_bytes_;
  Reservation reservation_;  // This covers all copies, and what their elements own.
  Budget reserved_;
  std::vector<Copy> copies_;
};

}  // namespace orefold
