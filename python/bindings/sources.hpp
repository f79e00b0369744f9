#pragma once

#include <memory>

#include "arrays.hpp"
#include "data/source.hpp"

namespace orefold::python {

/// Rows that several calls may use in turn, with the memory limit that they and the calls share.
struct SourceHandle {
  Budget budget;
  std::shared_ptr<Source> rows;
};

void bind_sources(nb::module_& module);

}  // namespace orefold::python
