#include "engine/shard.hpp"

#include <charconv>
#include <optional>
#include <string_view>

#include "core/gpu.hpp"
#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Nothing for "auto". Plain "cuda" is the GPU that holds the data, or else the first.
std::optional<Place> named_place(std::string_view name, Place data) {
  if (name == "auto") return std::nullopt;
  if (name == "cpu") return host;
  if (name == "cuda") return data == host ? 0 : data;
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    const char* last = name.data() + name.size();
    Place gpu = 0;
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, gpu);
    if (error == std::errc{} && end == last && gpu >= 0) return gpu;
  }
  throw InputError(message("device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not '", name, "'."));
}

/// Starting CUDA takes as long as a few billion multiply-adds on each thread, and sending a value as long as a few
/// dozen. A job too small to repay that never touches the driver.
bool gpu_pays(Context& context, const Matrix& values, const Workload& workload) {
  const double count = static_cast<double>(values.rows) * static_cast<double>(values.columns);
  const double work_per_thread =
      static_cast<double>(workload.passes) * static_cast<double>(workload.work_per_value) / context.threads();
  if (work_per_thread < 16 || count * work_per_thread < 1e10) return false;
  // The rows, an encoded copy of them, and what passes keep for each.
  const double bytes = count * static_cast<double>(size_of(Encoding{}.output_type(values.type)) + 8) +
                       48 * static_cast<double>(values.rows);
  try {
    return bytes < static_cast<double>(context.budget(0).available());
  } catch (const DeviceError&) {
    return false;
  }
}

}  // namespace

Gathered Shard::gathered(std::span<const Index> rows, const void* values) const {
  Gathered result{{columns(), {}}, {}};
  visit_real(type(), [&]<class T>(T) {
    const auto* first = static_cast<const T*>(values);
    result.rows.values.assign(first, first + std::ssize(rows) * columns());
  });
  for (const Index row : rows) result.weights.push_back(table_.weights.empty() ? 1 : table_.weights[row - first_row_]);
  return result;
}

Place choose_place(Context& context, const Table& table, const Workload& workload) {
  const Place data = table.values.place;
  const std::optional<Place> named = named_place(context.config().device, data);
  if (data == host) return named ? *named : (gpu_pays(context, table.values, workload) ? 0 : host);
  if (named.value_or(data) != data) {
    throw InputError(message("The data is on cuda:", data, ", but device is '", context.config().device,
                             "'. Move the data, or use device='auto'."));
  }
  return data;
}

std::unique_ptr<Shard> open_shard(Context& context, const Table& table, const Workload& workload, Place place,
                                  Index first_row) {
  check_shape(table);
  if (place == host) return detail::open_cpu_shard(context, table, first_row, workload.passes > 2);
  return detail::open_cuda_shard(context, table, first_row, place);
}

std::unique_ptr<Dataset> open_dataset(Context& context, const Table& table, const Workload& workload) {
  return open_shard(context, table, workload, choose_place(context, table, workload));
}

}  // namespace orefold
