#include "arrays.hpp"

#include <algorithm>
#include <memory>

#include "core/context.hpp"
#include "core/gpu.hpp"
#include "orefold/error.hpp"

namespace orefold::python {
namespace {

nb::dlpack::dtype dtype_of(Scalar type) {
  return visit_scalar(type, []<class T>(T) {
    if constexpr (std::is_same_v<T, Half>) {
      return nb::dlpack::dtype{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
    } else {
      return nb::dtype<T>();
    }
  });
}

Place place_of(const AnyArray& array) {
  const int device = array.device_type();
  if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value) return array.device_id();
  if (device == nb::device::cpu::value || device == nb::device::cuda_host::value) return host;
  throw InputError("The array is on a device that is neither the CPU nor a CUDA GPU. Move it to one of them.");
}

nb::capsule owner_of(Buffer buffer) {
  return {new Buffer(std::move(buffer)), [](void* pointer) noexcept {
            const std::unique_ptr<Buffer> owned(static_cast<Buffer*>(pointer));
            // Another library's stream may still be reading it.
            if (owned->place() != host) gpu::wait_for_all(owned->place());
          }};
}

/// Copies the range of GPU memory that the array spans, and views it with the same strides.
nb::object to_host(const AnyArray& array) {
  const Place place = place_of(array);
  const auto item = static_cast<Index>(array.itemsize());
  std::vector<std::size_t> shape;
  Index lowest = 0;
  Index highest = 0;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.push_back(array.shape(axis));
    const Index reach = (static_cast<Index>(array.shape(axis)) - 1) * array.stride(axis) * item;
    (reach < 0 ? lowest : highest) += array.size() > 0 ? reach : 0;
  }
  const Index bytes = array.size() > 0 ? highest - lowest + item : 0;
  Context context(Config{});
  Buffer buffer = context.budget(host).allocate(bytes, "a copy of the GPU array");
  {
    const nb::gil_scoped_release released;
    const gpu::DeviceGuard selection(place);
    gpu::wait_for_all(place);
    gpu::download(context.pool(), place, buffer.data(), static_cast<const std::byte*>(array.data()) + lowest, bytes);
  }
  std::byte* first = buffer.data() - lowest;
  return nb::ndarray<nb::numpy>(first, shape.size(), shape.data(), owner_of(std::move(buffer)), array.stride_ptr(),
                                array.dtype())
      .cast();
}

}  // namespace

Scalar scalar_of(const AnyArray& array) {
  if (array.dtype() == nb::dtype<bool>()) return Scalar::uint8;
  for (int type = 0; type <= static_cast<int>(Scalar::uint64); ++type) {
    if (array.dtype() == dtype_of(static_cast<Scalar>(type))) return static_cast<Scalar>(type);
  }
  throw InputError("The array must hold integers, float16, float32 or float64. Convert it to one of them.");
}

Matrix matrix_of(const AnyArray& array) {
  if (array.ndim() != 2) throw InputError("The data must have two dimensions: rows and columns.");
  return {array.data(),
          scalar_of(array),
          static_cast<Index>(array.shape(0)),
          static_cast<Index>(array.shape(1)),
          array.stride(0),
          array.stride(1),
          place_of(array)};
}

Matrix column_of(const AnyArray& array) {
  if (array.ndim() != 1) throw InputError("Each column must be an array of one dimension.");
  return {array.data(), scalar_of(array), static_cast<Index>(array.shape(0)), 1, array.stride(0), 1, place_of(array)};
}

std::vector<double> values_of(const Doubles& array) {
  return {array.data(), array.data() + array.size()};
}

nb::object to_python(Buffer buffer, Scalar type, const std::vector<Index>& shape) {
  const std::vector<std::size_t> sizes(shape.begin(), shape.end());
  void* data = buffer.data();
  const Place place = buffer.place();
  const nb::capsule owner = owner_of(std::move(buffer));
  if (place == host)
    return nb::ndarray<nb::numpy>(data, sizes.size(), sizes.data(), owner, nullptr, dtype_of(type)).cast();
  return nb::ndarray<nb::array_api>(data, sizes.size(), sizes.data(), owner, nullptr, dtype_of(type),
                                    nb::device::cuda::value, place)
      .cast();
}

nb::object to_python(Mapping mapping, Scalar type) {
  const nb::object bytes = nb::module_::import_("numpy").attr("asarray")(nb::cast(std::move(mapping)));
  return bytes.attr("view")(copy_to_python(nullptr, type, {0}).attr("dtype"));
}

nb::object copy_to_python(const void* data, Scalar type, const std::vector<Index>& shape) {
  Index bytes = size_of(type);
  for (const Index length : shape) bytes *= length;
  Buffer buffer = Budget(host, bytes).allocate(bytes, "a result");
  std::copy_n(static_cast<const std::byte*>(data), bytes, buffer.data());
  return to_python(std::move(buffer), type, shape);
}

void bind_arrays(nb::module_& module) {
  nb::class_<Mapping>(module, "MappedResult")
      .def("page_out", [](const Mapping& self) { page_out(self.data(), self.data() + self.size()); })
      .def_prop_ro("__array_interface__", [](const Mapping& self) {
        nb::dict interface;
        interface["version"] = 3;
        interface["typestr"] = "|u1";
        interface["shape"] = nb::make_tuple(self.size());
        interface["data"] = nb::make_tuple(reinterpret_cast<std::uintptr_t>(self.data()), false);
        return interface;
      });
  module.def("to_host", to_host, nb::sig("def to_host(array: typing.Any, /) -> typing.Any"));
}

}  // namespace orefold::python
