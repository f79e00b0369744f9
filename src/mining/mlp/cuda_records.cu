#include "core/cuda.cuh"
#include "mining/mlp/passes.hpp"

namespace orefold::mlp {
namespace {

template <class T>
void write_records(const Recorder& recorder, T* out) {
  gpu::for_items(recorder.block.rows * recorder.size, [=] __device__(Index item) {
    out[item] = recorder.item<T>(item / recorder.size, item % recorder.size);
  });
}

}  // namespace

void record_on_gpu(const Recorder& recorder, void* out) {
  visit_real(recorder.block.type, [&]<class T>(T) { write_records(recorder, static_cast<T*>(out)); });
}

}  // namespace orefold::mlp
