#pragma once

// A warning tells the user of a problem that did not make the call fail.

#include <cstdio>
#include <string>

namespace orefold {

/// Issues a warning, on the thread that made the call. It prints to standard error, unless Python has replaced it on
/// import.
inline void (*warn)(const std::string& text) noexcept = [](const std::string& text) noexcept {
  std::fprintf(stderr, "Warning: %s\n", text.c_str());
};

}  // namespace orefold
