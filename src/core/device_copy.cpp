#include "core/device_copy.hpp"

#include <cstring>

#include "core/gpu.hpp"

namespace orefold {

void copy_on(Place place, void* to, const void* from, Index bytes) {
  if (bytes == 0) return;
  if (place != host) return gpu::copy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

Buffer copy_to(Context& context, Place place, const void* data, Place from, Index bytes, std::string_view purpose) {
  const Place gpu = place == host ? from : place;
  const gpu::DeviceGuard selection(gpu);
  Buffer copy = context.budget(place).allocate(bytes, purpose);
  (place == host ? gpu::download : gpu::upload)(context.pool(), gpu, copy.data(), data, bytes);
  return copy;
}

}  // namespace orefold
