#include "engine/shard.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "engine/placement.hpp"

namespace orefold {

Index Shard::longest_block() const {
  const Index widest_row = source_->schema().row_bytes() + std::max<Index>(columns(), 1) * Index{sizeof(double)};
  return std::max<Index>(2 * window_allowance(context().budget(host)) / context().threads() / widest_row, 1);
}

std::optional<Matrix> Shard::plain_rows_in_memory() const {
  const std::optional<Table> table = place_ == host && source_->is_resident() ? source_->table() : std::nullopt;
  if (!table || !encoding().is_identity() || !is_plain(table->values)) return std::nullopt;
  return table->values;
}

std::optional<EntryArrays> Shard::entry_arrays() const {
  if (source_->entries() == nullptr) return std::nullopt;
  EntryArrays arrays = *source_->entries();
  arrays.unit_length = encoding().unit_length;
  arrays.positions = host_arrays(positions_);
  return arrays;
}

std::optional<Index> Shard::row_state_version(const RowStateUse& use) const {
  const auto found = row_states_.find(use.name);
  return found != row_states_.end() ? found->second.version(use.model) : std::nullopt;
}

void Shard::spill_row_state() {
  for (auto& [name, state] : row_states_) state.spill();
}

RowState* Shard::row_state_for(const Pass& pass) {
  const std::optional<RowStateUse> use = pass.row_state();
  if (!use) return nullptr;
  auto found = row_states_.find(use->name);
  if (found == row_states_.end()) {
    if (rows() * use->row_bytes > budget().available() / 2) drop_caches();
    found = row_states_.emplace(use->name, RowStore(context(), place_, rows(), use->row_bytes)).first;
  }
  if (found->second.row_bytes() != use->row_bytes) throw std::logic_error("two passes disagree on a row state's size");
  return &found->second;
}

void Shard::store_gathered(const Matrix& row, double weight, Index position, GatheredRows& result) const {
  if (columns() > 0) std::ranges::copy(encoded_as_doubles(row, encoding()), result.rows[position].begin());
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
  const Index window = source_->is_resident() ? this->rows() : source_->window_rows(context().budget(host));
  const auto reader = source_->read(context(), window);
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
    if (source_->schema().weighted) {
      auto* scratch = reinterpret_cast<std::byte*>(&weight);
      weight = *static_cast<const double*>(reader->column(RowColumn::weights, row, 1, scratch));
    }
    store_gathered(values, weight, static_cast<Index>(position), result);
  }
  EntryArrays::Scratch scratch;
  const std::optional<EntryArrays> arrays = is_sparse() ? entry_arrays() : std::nullopt;
  for (Index position = 0; arrays && position < std::ssize(rows); ++position) {
    arrays->visit(rows[position] - first_row_, 1, context().budget(host), scratch,
                  [&](Index /*first*/, const Entries& entries) { result.sparse.append(row_of(entries, 0)); });
  }
  return result;
}

std::unique_ptr<Shard> open_shard(Context& context, std::shared_ptr<Source> source, const Workload& workload,
                                  Place place, Index first_row) {
  const bool reread = workload.passes > 2;
  if (place == host) return detail::open_cpu_shard(context, std::move(source), first_row, reread);
  return detail::open_cuda_shard(context, std::move(source), first_row, place, reread);
}

}  // namespace orefold
