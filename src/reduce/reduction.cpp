#include "reduce/reduction.hpp"

#include <string>

namespace orefold {

Index Reduction::least_bytes(Technique usual) const {
  Index bytes = 0;
  for (const auto& group : groups_) bytes += group->spec(usual).least_bytes();
  return bytes;
}

void Reduction::merge(Context& context, Reduction& other) {
  for (std::size_t index = 0; index < groups_.size(); ++index) groups_[index]->merge(context, *other.groups_[index]);
}

Bytes Reduction::to_bytes() const {
  Archive archive;
  for (std::size_t index = 0; index < groups_.size(); ++index) groups_[index]->save(archive, std::to_string(index));
  return archive.to_bytes();
}

void Reduction::load(Context& context, std::span<const std::byte> bytes) {
  const Archive archive = Archive::parse(bytes);
  for (std::size_t index = 0; index < groups_.size(); ++index) {
    groups_[index]->load(context, archive, std::to_string(index));
  }
}

}  // namespace orefold
