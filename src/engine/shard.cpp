#include "engine/shard.hpp"

#include <algorithm>
#include <numeric>

#include "core/message.hpp"
#include "engine/placement.hpp"
#include "orefold/error.hpp"

namespace orefold {

Index Shard::longest_block() const {
  const Index widest_row = source_->schema().row_bytes() + columns() * Index{sizeof(double)};
  return std::max<Index>(2 * window_allowance(context().budget(host)) / context().threads() / widest_row, 1);
}

std::optional<Matrix> Shard::plain_rows_in_memory() const {
  const std::optional<Table> table = place_ == host && source_->is_resident() ? source_->table() : std::nullopt;
  if (!table || !encoding().is_identity() || !is_plain(table->values)) return std::nullopt;
  return table->values;
}

void Shard::store_gathered(const Matrix& row, double weight, Index position, GatheredRows& result) const {
  std::ranges::copy(encoded_as_doubles(row, encoding()), result.rows[position].begin());
  std::uint8_t dropped = 0;
  result.weights[position] = weight;
  if (encoding().drops) mark_dropped(row, &weight, &dropped, &result.weights[position]);
}

GatheredRows Shard::gather_on_host(std::span<const Index> rows) {
  GatheredRows result = zeroed_rows(std::ssize(rows));
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t position) { return rows[position]; });

  source_->finish_reading(context());
  const auto reader = source_->read(context(), source_->window_rows(context().budget(host)));
  std::vector<double> raw(raw_columns());

  Index start = first_row_;
  Index length = 0;
  for (const std::size_t position : order) {
    while (rows[position] >= start + length) {
      start += length;
      length = reader->advance();
      if (length == 0) throw std::out_of_range("a gathered row is past the shard's end");
    }
    const Index row = rows[position] - start;
    const Matrix values = reader->values(row, 1, reinterpret_cast<std::byte*>(raw.data()));
    double weight = 1;
    if (source_->schema().weighted) weight = *reader->weights(row, 1, &weight);
    store_gathered(values, weight, static_cast<Index>(position), result);
  }
  return result;
}

void check_labels(Context& context, Source& source) {
  const Attachments& attached = source.attached();
  if (attached.target_count > 0 && std::ssize(attached.targets) != source.count_rows(context) * attached.target_count) {
    throw InputError(message("y has targets for ", std::ssize(attached.targets) / attached.target_count,
                             " rows, but the data has ", source.count_rows(context), "."));
  }
  if (attached.labels.data() == nullptr) return;
  if (const Index rows = source.count_rows(context); std::ssize(attached.labels) != rows) {
    throw InputError(message("y has ", attached.labels.size(), " labels, but the data has ", rows, " rows."));
  }
  if (attached.labels_place != host && attached.labels_place != source.schema().place) {
    throw InputError(message("y is on cuda:", attached.labels_place, ", but the data is not. Move one of them."));
  }
}

std::unique_ptr<Shard> open_shard(Context& context, std::shared_ptr<Source> source, const Workload& workload,
                                  Place place, Index first_row) {
  if (place == host) return detail::open_cpu_shard(context, std::move(source), first_row, workload.passes > 2);
  return detail::open_cuda_shard(context, std::move(source), first_row, place);
}

}  // namespace orefold
