#pragma once

#include "core/cuda.cuh"
#include "kernels/slots.hpp"

namespace orefold::gpu {

/// A GPU's copy of Slots.
class DeviceSlots {
 public:
  DeviceSlots(Budget& budget, const Slots& slots)
      : categories_(to_device(budget, slots.categories, "the columns' layout")),
        starts_(to_device(budget, slots.starts, "the columns' layout")),
        columns_(slots.columns()) {}

  SlotsView view() const { return {categories_.data<std::int32_t>(), starts_.data<Index>(), columns_}; }

 private:
  Buffer categories_;
  Buffer starts_;
  Index columns_;
};

}  // namespace orefold::gpu
