#include "reduce/top_group.hpp"

namespace orefold {

GroupSpec TopGroup::spec(Technique usual) const {
  return {.name = name_,
          .size = 1,
          .state_bytes = sizeof(TopRows),
          .alignment = alignof(TopRows),
          .heap_bytes = 4 * totals_.capacity() * Index{sizeof(KeyedRow)},
          .asked = usual};
}

void TopGroup::open(Context& context, const Plan& plan, int /*workers*/, ReusableMemory& /*reusable*/) {
  shared_ = std::make_unique<SharedObjects<TopRows>>(context, spec(plan.technique), plan, TopRows(totals_.capacity()));
}

void TopGroup::close(Context& context, ReusableMemory& /*reusable*/) {
  shared_->drain(context, 1, [&](Index /*element*/, const TopRows& top) { totals_.merge(top); });
  shared_.reset();
}

void TopGroup::merge(Context& /*context*/, AnyGroup& other) {
  totals_.merge(dynamic_cast<TopGroup&>(other).totals_);
}

void TopGroup::save(Archive& archive, const std::string& name) const {
  totals_.save(archive, name);
}

void TopGroup::load(Context& /*context*/, const Archive& archive, const std::string& name) {
  totals_.load(archive, name);
}

}  // namespace orefold
