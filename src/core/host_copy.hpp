#pragma once

#include <cstring>
#include <vector>

#include "core/gpu.hpp"

namespace orefold {

/// Copies bytes from the host or a GPU into a vector, such as for an archive.
template <class T>
std::vector<T> copied_to_host(const void* data, Place place, Index bytes) {
  std::vector<T> values(bytes / sizeof(T));
  if (values.empty()) return values;
  if (place == host) {
    std::memcpy(values.data(), data, bytes);
  } else {
    const gpu::DeviceGuard selection(place);
    gpu::copy(values.data(), data, bytes);
  }
  return values;
}

}  // namespace orefold
