#include "engine/pass.hpp"

#include <map>
#include <stdexcept>

#include "core/message.hpp"
#include "engine/shard.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Returns the registry of passes. It is filled before `main`, and only read from then on.
std::map<std::string, Pass::Loader>& pass_loaders() {
  static std::map<std::string, Pass::Loader> loaders;
  return loaders;
}

}  // namespace

bool Pass::register_loader(const char* name, Loader loader) {
  if (!pass_loaders().emplace(name, loader).second) throw std::logic_error(message("two passes are named ", name));
  return true;
}

std::unique_ptr<Step> Pass::start(Shard& shard) const {
  constexpr std::array layout_names{"dense", "sparse", "ragged", "binned"};
  if (pass_->reads(shard.layout())) return pass_->start(shard, shard.place());
  throw InputError(message("This method cannot read ", layout_names[static_cast<int>(shard.layout())], " rows."));
}

Pass Pass::parse(std::span<const std::byte> bytes) {
  const Archive archive = Archive::parse(bytes);
  const auto name = archive.get<std::string>("name");
  const auto found = pass_loaders().find(name);
  if (found == pass_loaders().end()) throw FormatError(message("This release has no pass named '", name, "'."));
  return found->second(archive);
}

}  // namespace orefold
