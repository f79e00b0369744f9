#include "reduce/sharing.hpp"

#include <algorithm>

namespace orefold {

Sharing::Sharing(Context& context, Reduction& reduction, int workers, ReusableMemory& reusable)
    : context_(context),
      reduction_(reduction),
      workers_(workers),
      reusable_(reusable),
      promised_bytes_(reduction.least_bytes(context.config().technique)) {
  for (const auto& group : reduction.groups()) {
    auto* batched = dynamic_cast<OperationGroup*>(group.get());
    const GroupSpec spec = group->spec(context.config().technique);
    if (batched != nullptr && needs_update_estimate(spec, resources_for(spec))) {
      batched->start_sample(context, [this] { start(); });
      sampled_.push_back(batched);
    } else {
      open(*group, std::nullopt);
    }
  }
}

bool Sharing::wants_sample() const {
  // One full sample ends them all, which bounds what is recorded.
  return !sampled_.empty() && std::ranges::none_of(sampled_, &OperationGroup::sample_is_full);
}

void Sharing::start() {
  for (OperationGroup* group : sampled_) {
    open(*group, UpdateEstimate::estimate(group->sampled_elements(), sampled_share_));
  }
  sampled_.clear();
}

void Sharing::finish() {
  for (const auto& group : reduction_.groups()) group->close(context_, reusable_);
}

Resources Sharing::resources_for(const GroupSpec& spec) const {
  const Index others = promised_bytes_ - spec.least_bytes();
  return {workers_, cache_sizes(), std::max<Index>(context_.budget(host).available() - others, 0)};
}

void Sharing::open(AnyGroup& group, const std::optional<UpdateEstimate>& expected) {
  const GroupSpec spec = group.spec(context_.config().technique);
  // Memory kept from the last pass counts against the limit, and must not be why copies do not fit.
  if (resources_for(spec).memory / 2 / workers_ < spec.bytes(Technique::replication)) reusable_.reset();
  const Plan plan = plan_on_cpu(spec, resources_for(spec), expected);
  if (spec.size > 0) context_.report(plan);
  group.open(context_, plan, workers_, reusable_);
  promised_bytes_ -= spec.least_bytes();
}

}  // namespace orefold
