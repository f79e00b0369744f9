#include "engine/placement.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

namespace {

std::optional<Place> named_gpu(std::string_view name, Place data) {
  if (name == "cuda") return data == host ? 0 : data;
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
bool gpu_pays(Context& context, Source& source, const Workload& workload) {
  constexpr double work_of_sending = 16;
  const double work_per_pass = static_cast<double>(workload.work_per_value) / context.threads();
  const double work = static_cast<double>(workload.passes) * work_per_pass;
  if (work < work_of_sending) return false;
  const auto rows = static_cast<double>(source.count_rows(context));
  if (rows * static_cast<double>(source.schema().columns) * work < 1e10) return false;
  try {
    // Rows that do not stay, with what passes keep for each, are sent again in every pass.
    const double bytes = rows * static_cast<double>(source.schema().row_bytes() + 48);
    return bytes < static_cast<double>(context.budget(0).available()) || work_per_pass >= work_of_sending;
  } catch (const DeviceError&) {
    return false;
  }
}

}  // namespace

std::vector<Place> named_places(std::string_view names, Place data) {
  if (names == "auto") return {};
  if (names == "cpu") return {host};
  std::vector<Place> places;
  for (std::size_t start = 0; start <= names.size();) {
    const std::size_t end = std::min(names.find(',', start), names.size());
    const std::optional<Place> gpu = named_gpu(names.substr(start, end - start), data);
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

void require_same_place(std::string_view device, Place data) {
  if (std::ranges::all_of(named_places(device, data), [&](Place place) { return place == data; })) return;
  throw InputError(
      message("The data is on cuda:", data, ", but device is '", device, "'. Move the data, or use device='auto'."));
}

Place choose_place(Context& context, Source& source, const Workload& workload) {
  const Place data = source.schema().place;
  const std::vector<Place> named = named_places(context.config().device, data);
  if (named.size() > 1) throw InputError("Only a cube can split its rows over several GPUs. Name one device.");
  if (data == host && named.empty()) return gpu_pays(context, source, workload) ? 0 : host;
  if (data == host) return named.front();
  require_same_place(context.config().device, data);
  return data;
}

}  // namespace orefold
