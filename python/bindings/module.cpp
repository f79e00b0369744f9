#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/gpu.hpp"
#include "job.hpp"
#include "orefold/error.hpp"

namespace orefold::python {
namespace {

void raise(const char* name, const Error& error) {
  PyErr_SetString(nb::module_::import_("orefold._errors").attr(name).ptr(), error.what());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const LimitError& error) {
    raise("LimitError", error);
  } catch (const DeviceError& error) {
    raise("DeviceError", error);
  } catch (const StorageError& error) {
    raise("StorageError", error);
  } catch (const FormatError& error) {
    raise("FormatError", error);
  }
}

std::vector<std::tuple<std::string, Index, int>> gpus() {
  std::vector<std::tuple<std::string, Index, int>> found;
  for (const gpu::Description& gpu : gpu::describe_all()) found.emplace_back(gpu.name, gpu.memory, gpu.capability);
  return found;
}

void bind_machine(nb::module_& module) {
  module.def("instruction_set", [] { return name_of(usable_instruction_set()); });
  module.def("gpus", gpus);
  module.def("require_memory",
             [](Index limit, double bytes, std::string_view purpose) { Budget(host, limit).require(bytes, purpose); });
}

}  // namespace
}  // namespace orefold::python

NB_MODULE(_core, module) {
  using namespace orefold::python;
  nb::register_exception_translator(translate_error);
  bind_machine(module);
  bind_arrays(module);
  bind_archive(module);
  bind_sources(module);
  bind_text(module);
  bind_ranks(module);
  bind_link(module);
  bind_job(module);
  bind_servers(module);
  bind_features(module);
  bind_lists(module);
  for (const Algorithm::Bind bind : Algorithm::all()) bind(module);
}
