#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <map>

#include "jit/compiled_pass.hpp"
#include "job.hpp"
#include "orefold/group.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

/// An argument of a per-row function is a group's kind and size, or a contiguous array.
using ConstantArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using RowArgument = std::variant<std::pair<jit::ArgumentKind, Index>, ConstantArray>;

jit::CompiledPass compiled_pass(std::string code, const std::vector<RowArgument>& arguments,
                                std::vector<Index> shapes) {
  jit::CompiledPass pass{std::move(code), {}, std::move(shapes)};
  for (const RowArgument& argument : arguments) {
    if (const auto* array = std::get_if<ConstantArray>(&argument)) {
      pass.arguments.add_array({static_cast<const std::byte*>(array->data()), array->nbytes()});
    } else {
      pass.arguments.add_group(std::get<0>(argument).first, std::get<0>(argument).second);
    }
  }
  return pass;
}

/// Stops a context's threads when a call ends, so that the process may fork between calls.
class ThreadScope {
 public:
  explicit ThreadScope(Context& context) : context_(context) {}
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope() { context_.pool().stop_threads(); }

 private:
  Context& context_;
};

/// Returns a flat array for each group.
std::vector<nb::any> reduce_rows(OpenJob& open, std::string code, const std::vector<RowArgument>& arguments,
                                 std::vector<Index> shapes) {
  const jit::CompiledPass pass = compiled_pass(std::move(code), arguments, std::move(shapes));
  std::vector<detail::GroupResult> results;
  {
    const nb::gil_scoped_release released;
    const ThreadScope threads(open.data().context());
    results = jit::reduce(open.data(), pass);
  }
  std::vector<nb::any> arrays;
  arrays.reserve(results.size());
  for (std::size_t position = 0; position < results.size(); ++position) {
    jit::with_operation(pass.arguments.kinds()[position], [&]<class Op>(Op /*operation*/) {
      arrays.push_back(any(move_to_python(Results<Op>(std::move(results[position])).to_vector())));
    });
  }
  return arrays;
}

/// Has Python make each device's machine code once.
void* machine_code_of(const std::string& code, bool for_gpu) {
  static std::array<std::map<std::string, void*>, 2> loaded;  // The GIL guards it.
  const nb::gil_scoped_acquire held;
  auto& on_device = loaded[for_gpu ? 1 : 0];
  if (const auto found = on_device.find(code); found != on_device.end()) return found->second;
  const nb::object address = nb::module_::import_("orefold._reduce.machine_code").attr("entry_point")(code, for_gpu);
  return on_device.emplace(code, PyLong_AsVoidPtr(address.ptr())).first->second;
}

void translate_row_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const jit::RowError& error) {
    const nb::object raised =
        nb::module_::import_("orefold._reduce.failures").attr("error_in_row")(error.row, error.report);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void bind_reduce(nb::module_& module) {
  using namespace nb::literals;
  jit::backend() = machine_code_of;
  nb::register_exception_translator(translate_row_error);

  nb::enum_<jit::ArgumentKind> kinds(module, "ArgumentKind");
#define OREFOLD_BIND_KIND(name, Op, Term) kinds.value(#name, jit::ArgumentKind::name)
  OREFOLD_FOR_EACH_OPERATION(OREFOLD_BIND_KIND);
#undef OREFOLD_BIND_KIND

  // Nothing is known of a function's cost, so under "auto" it runs where the rows are.
  const auto open = [](OpenJob* self, const Job& job) { new (self) OpenJob(job, {}); };
  nb::class_<OpenJob>(module, "OpenJob")
      .def("__init__", open, "job"_a, nb::keep_alive<1, 2>())
      .def("reduce", reduce_rows, "code"_a, "arguments"_a, "shapes"_a);
  module.def("max_row_arguments", [] { return jit::max_arguments; });
  module.def("kernel_ptx", jit::kernel_ptx);
  module.def(
      "load_kernel", [](const std::string& ptx) { return reinterpret_cast<std::uintptr_t>(jit::load_kernel(ptx)); },
      nb::call_guard<nb::gil_scoped_release>());
}

const Algorithm reduce_binding(bind_reduce);

}  // namespace
}  // namespace orefold::python
