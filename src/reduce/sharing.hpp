#pragma once

#include <vector>

#include "reduce/operation_group.hpp"
#include "reduce/reduction.hpp"

namespace orefold {

/// The sharing of a reduction among CPU workers during one pass. It plans each group, opens it, and closes it.
///
/// Where the plan depends on the updates, worker 0 first processes a few rows alone. Their updates are recorded and
/// applied later, so no row is processed twice.
class Sharing {
 public:
  Sharing(Context& context, Reduction& reduction, int workers, ReusableMemory& reusable);
  Sharing(const Sharing&) = delete;
  Sharing& operator=(const Sharing&) = delete;

  /// Returns whether worker 0 should process more rows before `start`.
  bool wants_sample() const;

  /// Tells what share of the rows the sample will cover, before worker 0 processes the next of them.
  void extend_sample(double share_of_rows) { sampled_share_ = share_of_rows; }

  /// Opens the sampled groups. After this, every worker may update the groups.
  void start();

  void finish();

 private:
  Resources resources_for(const GroupSpec& spec) const;
  void open(AnyGroup& group, const std::optional<UpdateEstimate>& expected);

  Context& context_;
  Reduction& reduction_;
  int workers_;
  ReusableMemory& reusable_;
  Index promised_bytes_;  // The groups that are not open yet need at least this much.
  std::vector<OperationGroup*> sampled_;
  double sampled_share_ = 1;
};

}  // namespace orefold
