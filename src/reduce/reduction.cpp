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
