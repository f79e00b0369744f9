#include "core/mapping_guard.hpp"

#include "job.hpp"

namespace orefold::python {
namespace {

void bind_mapping_guard(nb::module_& module) {
  const auto guard = [](MappingGuard* self, std::uintptr_t address, std::size_t bytes) {
    new (self) MappingGuard(reinterpret_cast<const void*>(address), bytes);  // NOLINT(performance-no-int-to-ptr)
  };
  nb::class_<MappingGuard>(module, "MappingGuard").def("__init__", guard);
}

const Algorithm mapping_guard_binding(bind_mapping_guard);

}  // namespace
}  // namespace orefold::python
