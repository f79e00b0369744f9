#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>

namespace orefold::python {

/// Wraps a Python function, or None, for a fit that runs without the GIL. The function must outlive the fit.
inline std::function<void(std::int64_t, double)> iteration_callback(nanobind::handle function) {
  if (function.is_none()) return {};
  return [function](std::int64_t iteration, double value) {
    const nanobind::gil_scoped_acquire held;
    function(iteration, value);
  };
}

}  // namespace orefold::python
