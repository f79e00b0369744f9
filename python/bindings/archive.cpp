#include "core/archive.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "arrays.hpp"
#include "core/checksum.hpp"
#include "messages.hpp"

namespace orefold::python {
namespace {

Bytes write_archive(const std::map<std::string, nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>& arrays) {
  Archive archive;
  for (const auto& [name, array] : arrays) {
    archive.put_array(name, scalar_of(AnyArray(array)), {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                      array.data());
  }
  return archive.to_bytes();
}

std::map<std::string, nb::object> read_archive(const nb::bytes& bytes) {
  const Archive archive = Archive::parse({static_cast<const std::byte*>(bytes.data()), bytes.size()});
  std::map<std::string, nb::object> arrays;
  for (const auto& [name, array] : archive.arrays())
    arrays[name] = copy_to_python(array.data.data(), array.type, array.shape);
  return arrays;
}

}  // namespace

void bind_archive(nb::module_& module) {
  module.def("fingerprint", [](const nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>& bytes) {
    return fingerprint(std::as_bytes(std::span(bytes.data(), bytes.size())));
  });
  module.def("write_archive", write_archive, nb::sig("def write_archive(arrays: dict[str, typing.Any], /) -> bytes"));
  module.def("read_archive", read_archive, nb::sig("def read_archive(data: bytes, /) -> dict[str, typing.Any]"));
}

}  // namespace orefold::python
