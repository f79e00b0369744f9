#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/permissions.hpp"
#include "core/warning.hpp"
#include "job.hpp"
#include "orefold/cube.hpp"

namespace orefold::python {
namespace {

/// The call has done its work, so it must not fail here, even if warnings are set to be errors.
void warn_in_python(const std::string& text) noexcept {
  const nb::gil_scoped_acquire held;
  try {
    const nb::object decoded = nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
    nb::module_::import_("orefold._config").attr("current_settings")().attr("tell")(decoded, false);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("a warning of Orefold's");
  }
}

void bind_verification(nb::module_& module) {
  using Released = nb::call_guard<nb::gil_scoped_release>;
  using cube::Verification;
  using std::filesystem::path;
  nb::class_<Verification::Damage>(module, "Damage")
      .def_ro("file", &Verification::Damage::file)
      .def_ro("problem", &Verification::Damage::problem)
      .def_ro("lost_rows", &Verification::Damage::lost_rows);
  nb::class_<Verification>(module, "Verification")
      .def_ro("damage", &Verification::damage)
      .def_ro("sound_segments", &Verification::sound_segments)
      .def_ro("sound_rows", &Verification::sound_rows);
  const auto verify_cube = [](const Cube& cube, const Settings& settings) { cube.verify(settings.config()); };
  const auto verify_folder = [](const path& folder, const Settings& settings) {
    return cube::verify(folder, settings.config());
  };
  const auto salvage = [](const path& folder, const path& new_folder, const Settings& settings) {
    return cube::salvage(folder, new_folder, settings.config());
  };
  module.def("verify_cube", verify_cube, Released());
  module.def("verify_folder", verify_folder, Released());
  module.def("salvage_folder", salvage, Released());
}

void bind_store(nb::module_& module) {
  warn = warn_in_python;
  bind_verification(module);
  nb::class_<Permissions>(module, "Permissions")
      .def_static("of", &Permissions::of)
      .def("creation_mode", &Permissions::creation_mode)
      .def("apply_to", &Permissions::apply_to);
}

const Algorithm store_binding(bind_store);

}  // namespace
}  // namespace orefold::python
