#pragma once

#include "data/source.hpp"

namespace orefold {

/// What is about to be done with the rows. It decides the device and what is worth keeping, never a result.
struct Workload {
  Index passes = 1;
  Index work_per_value = 1;  ///< Multiply-adds in each pass.
};

/// The device that the context's configuration names, or for "auto" the one that suits the work.
Place choose_place(Context& context, Source& source, const Workload& workload);

}  // namespace orefold
