#pragma once

#include <functional>
#include <optional>
#include <type_traits>

#include "orefold/config.hpp"

namespace orefold {

void run_together(const Config& config, const std::function<void()>& call);

/// Returns `call()`, as one public call of all the config's ranks: if it throws on one, it throws on all.
template <class Call>
auto together(const Config& config, const Call& call) {
  std::optional<std::invoke_result_t<Call>> result;
  run_together(config, [&] { result.emplace(call()); });
  return std::move(result).value();
}

}  // namespace orefold
