#include "engine/placement.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string_view>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

namespace {

std::optional<Place> named_gpu(Context& context, std::string_view name, Place data) {
  if (name == "cuda") return data == host ? context.own_gpu() : data;
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    const char* last = name.data() + name.size();
    Place gpu = 0;
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, gpu);
    if (error == std::errc{} && end == last && gpu >= 0) return gpu;
  }
  return std::nullopt;
}

/// Starting CUDA takes as long as a few billion multiply-adds on each thread, and sending a value as long as a few
/// dozen. A job too small to repay that never touches the driver.
bool gpu_pays(Context& context, std::span<Source* const> sources, const Workload& workload) {
  constexpr double work_of_sending = 16;
  const double work_per_pass = static_cast<double>(workload.work_per_value) / context.threads();
  const double work = static_cast<double>(workload.passes) * work_per_pass;
  if (work < work_of_sending) return false;
  const Schema& schema = sources.front()->schema();
  double rows = 0;
  for (Source* source : sources) rows += static_cast<double>(source->count_rows(context));
  if (rows * static_cast<double>(std::max<Index>(schema.columns, 1)) * work < 1e10) return false;
  try {
    // Rows that do not stay, with what passes keep for each, are sent again in every pass.
    const double bytes = rows * static_cast<double>(schema.row_bytes() + 48);
    return bytes < static_cast<double>(context.budget(context.own_gpu()).available()) ||
           work_per_pass >= work_of_sending;
  } catch (const DeviceError&) {
    return false;
  }
}

}  // namespace

std::vector<Place> named_places(Context& context, Place data) {
  const std::string_view names = context.config().device;
  if (names == "auto") return {};
  if (names == "cpu") return {host};
  std::vector<Place> places;
  for (std::size_t start = 0; start <= names.size();) {
    const std::size_t end = std::min(names.find(',', start), names.size());
    const std::optional<Place> gpu = named_gpu(context, names.substr(start, end - start), data);
    if (!gpu) {
      const bool is_list = names.find(',') != std::string_view::npos;
      throw InputError(message(is_list ? "A list of devices must hold only 'cuda' or 'cuda:N'"
                                       : "device must be 'auto', 'cpu', 'cuda' or 'cuda:N'",
                               ", not '", names.substr(start, end - start), "'."));
    }
    if (places.size() == max_devices)
      throw InputError(message("A list of devices can have ", max_devices, " at most."));
    places.push_back(*gpu);
    start = end + 1;
  }
  return places;
}

void require_same_place(Context& context, Place data) {
  if (std::ranges::all_of(named_places(context, data), [&](Place place) { return place == data; })) return;
  throw InputError(message("The data is on cuda:", data, ", but device is '", context.config().device,
                           "'. Move the data, or use device='auto'."));
}

std::vector<Place> choose_places(Context& context, std::span<Source* const> sources, const Workload& workload) {
  const Place data = sources.front()->schema().place;
  for (const Source* source : sources) {
    if (source->schema().place != data) throw InputError("The rows of one process must all lie on one device.");
  }
  if (data != host) require_same_place(context, data);
  if (std::vector<Place> named = named_places(context, data); !named.empty()) return named;
  return {data == host && gpu_pays(context, sources, workload) ? context.own_gpu() : data};
}

Place choose_place(Context& context, Source& source, const Workload& workload) {
  return choose_places(context, std::array{&source}, workload).front();
}

}  // namespace orefold
