#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "data/text_scan.hpp"
#include "job.hpp"

namespace orefold::python {
namespace {

template <class T>
using Run = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

std::string_view text_of(const Run<std::uint8_t>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

void bind_text(nb::module_& module) {
  module.def("whole_rows", [](const Run<std::uint8_t>& block, std::string_view before_field) {
    const nb::gil_scoped_release released;
    return text::whole_rows(text_of(block), before_field);
  });
  module.def("scan_text_block", [](const Run<std::uint8_t>& block, char delimiter, bool seeks_codes, bool long_too) {
    const nb::gil_scoped_release released;
    const bool has_quotes = text_of(block).find('"') != std::string_view::npos;
    const auto lines = has_quotes ? text::line_feeds(text_of(block)) : 0;
    return std::tuple(has_quotes, lines, seeks_codes && text::may_have_codes(text_of(block), delimiter, long_too));
  });
  module.def("has_letter", [](const Run<std::uint8_t>& block, char letter) {
    return text_of(block).find(letter) != std::string_view::npos;
  });
  module.def("may_have_hexadecimals", [](const Run<std::uint8_t>& block, char delimiter) {
    const nb::gil_scoped_release released;
    return text::may_have_hexadecimals(text_of(block), delimiter);
  });
  module.def("flaws_of_cells", [](const Run<std::int32_t>& offsets, const Run<std::uint8_t>& letters) {
    const nb::gil_scoped_release released;
    const text::Flaws flaws = text::flaws_of({offsets.data(), offsets.size()}, text_of(letters));
    return std::pair(flaws.has_empty, flaws.has_padded);
  });
}

}  // namespace orefold::python
