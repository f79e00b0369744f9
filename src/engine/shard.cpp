#include "engine/shard.hpp"

#include <algorithm>
#include <numeric>

#include "data/table_source.hpp"
#include "engine/placement.hpp"

namespace orefold {

Index Shard::longest_block() const {
  const Index widest_row = source_->schema().row_bytes() + columns() * Index{sizeof(double)};
  return std::max<Index>(2 * window_allowance(context().budget(host)) / context().threads() / widest_row, 1);
}

Gathered Shard::gather_on_host(std::span<const Index> rows) {
  Gathered result{{columns(), std::vector<double>(rows.size() * columns())}, std::vector<double>(rows.size(), 1)};
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t position) { return rows[position]; });

  source_->settle(context());
  const auto reader = source_->read(context(), source_->window_rows(context().budget(host)));
  std::vector<double> raw(columns());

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
    std::ranges::copy(encoded_as_doubles(values, encoding()), result.rows[static_cast<Index>(position)].begin());
    if (source_->schema().weighted) result.weights[position] = *reader->weights(row, 1, raw.data());
  }
  return result;
}

std::unique_ptr<Shard> open_shard(Context& context, std::shared_ptr<Source> source, const Workload& workload,
                                  Place place, Index first_row) {
  if (place == host) return detail::open_cpu_shard(context, std::move(source), first_row, workload.passes > 2);
  return detail::open_cuda_shard(context, std::move(source), first_row, place);
}

std::unique_ptr<Dataset> open_dataset(Context& context, const std::shared_ptr<Source>& source,
                                      const Workload& workload) {
  return open_shard(context, source, workload, choose_place(context, *source, workload));
}

std::unique_ptr<Dataset> open_dataset(Context& context, const Table& table, const Workload& workload) {
  return open_dataset(context, std::make_shared<TableSource>(table), workload);
}

}  // namespace orefold
