#pragma once

#include <type_traits>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

/// Throws an InputError that names the option and the bound that it breaks.
template <class T>
void require_within(const char* name, T value, std::type_identity_t<T> least, std::type_identity_t<T> most) {
  if (value >= least && value <= most) return;
  const bool is_low = value < least;
  throw InputError(
      message(name, " must be at ", is_low ? "least " : "most ", is_low ? least : most, ", not ", value, "."));
}

}  // namespace orefold
