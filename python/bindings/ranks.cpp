#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "core/machine.hpp"
#include "job.hpp"
#include "orefold/error.hpp"

namespace orefold::python {
namespace {

/// A wrapper around an mpi4py communicator. No Python code runs in its calls, so no signal handler can leave an
/// exchange half done.
class PythonCommunicator final : public detail::Communicator {
 public:
  explicit PythonCommunicator(nb::object comm)
      : comm_(std::move(comm)), rank_(nb::cast<int>(comm_.attr("rank"))), size_(nb::cast<int>(comm_.attr("size"))) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void send(int to, std::span<const std::byte> bytes) override {
    const nb::gil_scoped_acquire held;
    comm_.attr("Send")(view_of(bytes, PyBUF_READ), to);
  }

  void receive(int from, std::span<std::byte> bytes) override {
    const nb::gil_scoped_acquire held;
    comm_.attr("Recv")(view_of(bytes, PyBUF_WRITE), from);
  }

  void broadcast(int root, std::span<std::byte> bytes) override {
    const nb::gil_scoped_acquire held;
    comm_.attr("Bcast")(view_of(bytes, PyBUF_WRITE), root);
  }

  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    const nb::gil_scoped_acquire held;
    comm_.attr("Allgather")(view_of(own, PyBUF_READ), view_of(all, PyBUF_WRITE));
  }

 private:
  static nb::object view_of(std::span<const std::byte> bytes, int access) {
    auto* first = const_cast<char*>(reinterpret_cast<const char*>(bytes.data()));
    return nb::steal(PyMemoryView_FromMemory(first, std::ssize(bytes), access));
  }

  nb::object comm_;
  int rank_;
  int size_;
};

Bytes resources_bytes() {
  const ProcessResources resources = own_resources();
  const auto bytes = std::as_bytes(std::span(&resources, 1));
  return {bytes.begin(), bytes.end()};
}

/// Returns a lone process with its allotment, capped at `most_threads` and `most_memory`.
std::shared_ptr<Ranks> with_allotment(const std::vector<Bytes>& messages, Index own, int most_threads,
                                      Index most_memory) {
  std::vector<ProcessResources> processes(messages.size());
  for (std::size_t number = 0; number < processes.size(); ++number) {
    if (messages[number].size() != sizeof(ProcessResources))
      throw FormatError("A worker has another release of Orefold.");
    std::memcpy(&processes[number], messages[number].data(), sizeof(ProcessResources));
  }
  Allotment allotment = allot(processes, own);
  allotment.threads = std::min(allotment.threads, most_threads);
  allotment.memory = std::min(allotment.memory, most_memory);
  return std::make_shared<Ranks>(allotment);
}

}  // namespace

void bind_ranks(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Ranks::Failure>(module, "Failure")
      .def_ro("rank", &Ranks::Failure::rank)
      .def_ro("report", &Ranks::Failure::report)
      .def_ro("is_everywhere", &Ranks::Failure::is_everywhere);
  const auto join = [](nb::object comm) { return detail::join(std::make_unique<PythonCommunicator>(std::move(comm))); };
  nb::class_<Ranks>(module, "Ranks")
      .def_static("join", join)
      .def_static("own_resources", resources_bytes)
      .def_static("with_allotment", with_allotment)
      .def_prop_ro("rank", &Ranks::rank)
      .def_prop_ro("size", &Ranks::size)
      .def("alone", [](const Ranks& self) { return std::make_shared<Ranks>(self.allotment()); })
      .def("enter", &Ranks::enter)
      .def("leave", &Ranks::leave, "report"_a.none())
      .def("all_gather", [](Ranks& self, Bytes own) { return self.all_gather(std::move(own)); })
      .def("all_to_all", &Ranks::all_to_all);
  module.def("usable_cpus", [] { return usable_cpus(); });
  module.def("default_threads", default_threads, "ranks"_a.none());
  module.def("default_memory_limit", default_memory_limit, "ranks"_a.none());
}

}  // namespace orefold::python
