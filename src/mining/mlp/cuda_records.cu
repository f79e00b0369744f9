#include "core/cuda.cuh"
#include "mining/mlp/passes.hpp"

namespace orefold::mlp {
namespace {

template <class T>
void write_records(const RecordWriter& writer, T* out) {
  gpu::for_items(writer.block.rows * writer.size,
                 [=] __device__(Index item) { out[item] = writer.item<T>(item / writer.size, item % writer.size); });
}

}  // namespace

void record_on_gpu(const RecordWriter& writer, void* out) {
  visit_real(writer.block.type, [&]<class T>(T) { write_records(writer, static_cast<T*>(out)); });
}

}  // namespace orefold::mlp
