#include "reduce/reduction.hpp"

#include <string>

namespace orefold {

void Reduction::merge(Context& context, std::span<Reduction* const> others) {
  if (others.empty()) return;
  for (auto& entry : groups_) {
    std::visit(
        [&]<class Group>(Group& group) {
          std::vector<Group*> peers(others.size());
          std::ranges::transform(others, peers.begin(), [](Reduction* other) { return &other->get<Group>(); });
          group.merge(context, peers);
        },
        entry);
  }
}

Index Reduction::usual_bytes() {
  const auto* sums = find<ExactSums>();
  return sums != nullptr ? sums->usual_bytes() : 0;
}

void Reduction::reuse(Reduction& spent) {
  auto* ours = find<ExactSums>();
  auto* theirs = spent.find<ExactSums>();
  if (ours == nullptr || theirs == nullptr) return;
  if (ours->keys() == theirs->keys() && ours->width() == theirs->width()) std::swap(*ours, *theirs);
}

Bytes Reduction::to_bytes() const {
  Archive archive;
  for (std::size_t index = 0; index < groups_.size(); ++index) {
    std::visit([&](const auto& group) { group.save(archive, std::to_string(index)); }, groups_[index]);
  }
  return archive.to_bytes();
}

void Reduction::load(std::span<const std::byte> bytes) {
  const Archive archive = Archive::parse(bytes);
  for (std::size_t index = 0; index < groups_.size(); ++index) {
    std::visit([&](auto& group) { group.load(archive, std::to_string(index)); }, groups_[index]);
  }
}

}  // namespace orefold
