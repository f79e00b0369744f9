#pragma once

#include "kernels/cuda/slots.cuh"
#include "mining/classes/densities.hpp"

namespace orefold::gpu {

/// A copy of a model's Densities in a GPU's memory.
class DeviceDensities {
 public:
  DeviceDensities(Budget& budget, const Densities& model)
      : slots_(budget, model.slots), table_(to_device(budget, model.table, "the model")), view_(model.view()) {
    view_.slots = slots_.view();
    view_.table = table_.data<double>();
  }

  const DensitiesView& view() const { return view_; }

 private:
  DeviceSlots slots_;
  Buffer table_;
  DensitiesView view_;
};

}  // namespace orefold::gpu
