#include "reduce/copies.hpp"

#include <algorithm>
#include <utility>

#include "core/message.hpp"

namespace orefold {
namespace {

std::string purpose_of(const Plan& plan) {
  if (plan.copies == 1) return message(plan.group, " under ", name_of(plan.technique));
  return message(plan.copies, " copies of ", plan.group, " (another technique needs only one)");
}

}  // namespace

Copies::Copies(Context& context, const GroupSpec& spec, const Plan& plan, Clear clear)
    : clear_(std::move(clear)),
      shape_{nullptr, spec.size, plan.technique},
      copy_bytes_(spec.layout(plan.technique).bytes(spec.size)),
      reservation_(context.budget(host).reserve(plan.bytes, purpose_of(plan))),
      reserved_(host, plan.bytes),
      copies_(plan.copies) {
  if (plan.copies > 1) return;
  // Each range covers a huge page, so that no two threads wait for the same one.
  const Copy& only = copies_.front() = allocate();
  context.for_ranges(shape_.size, divide_up(spec.state_bytes, 4),
                     [&](Index first, Index last) { clear_(only.elements, first, last); });
}

Copies::Copy Copies::allocate() {
  Copy copy{reserved_.allocate(copy_bytes_, "a reduction object"), shape_};
  copy.elements.memory = copy.memory.data();
  return copy;
}

const Elements& Copies::of(int worker) {
  Copy& copy = copies_[copies_.size() > 1 ? worker : 0];
  if (!copy.memory) {
    copy = allocate();
    clear_(copy.elements, 0, shape_.size);
  }
  return copy.elements;
}

std::vector<Elements> Copies::all() const {
  std::vector<Elements> made;
  for (const Copy& copy : copies_) {
    if (copy.memory) made.push_back(copy.elements);
  }
  return made;
}

Elements Copies::keep_first(Context& context) {
  const Index count = std::ssize(copies_);
  const auto first_made =
      std::ranges::find_if(copies_, [](const Copy& copy) { return static_cast<bool>(copy.memory); });
  if (first_made != copies_.end()) std::iter_swap(copies_.begin(), first_made);
  // Returning pages takes the system a good part of the time that handing them out did.
  context.for_ranges(count - 1, copy_bytes_ / 16, [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) copies_[number + 1] = {};
  });
  copies_.resize(1);
  reservation_.shrink_to(reservation_.bytes() / count);
  return of(0);
}

}  // namespace orefold
