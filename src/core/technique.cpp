#include "orefold/technique.hpp"

#include <algorithm>
#include <array>
#include <ostream>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

constexpr std::array<std::string_view, 7> names{
    "auto", "replication", "full_locking", "optimized_locking", "fixed_locking", "cache_sensitive_locking", "atomic"};

[[noreturn]] void reject_technique(std::string_view given) {
  std::string known;
  for (const std::string_view name : names) known += message(known.empty() ? "" : ", ", name);
  throw InputError(message("technique must be one of ", known, ", not '", given, "'."));
}

}  // namespace

std::string_view name_of(Technique technique) {
  const auto number = static_cast<std::size_t>(technique);
  if (number >= names.size()) reject_technique(message(number));
  return names[number];
}

Technique technique_named(std::string_view name) {
  const auto number = std::ranges::find(names, name) - names.begin();
  if (number == std::ssize(names)) reject_technique(name);
  return static_cast<Technique>(number);
}

std::ostream& operator<<(std::ostream& out, const Plan& plan) {
  out << plan.group << ": " << name_of(plan.technique) << (plan.on_gpu ? " on the GPU" : "");
  if (plan.copies > 1) out << " in " << plan.copies << " copies";
  if (plan.keeps_hot_elements) out << " with hot elements kept apart";
  return out << ", " << readable_bytes(static_cast<double>(plan.bytes)) << ". " << plan.reason;
}

}  // namespace orefold
