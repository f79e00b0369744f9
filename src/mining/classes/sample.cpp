#include "mining/classes/sample.hpp"

#include <algorithm>

#include "data/table_source.hpp"
#include "data/zipped_source.hpp"
#include "engine/shard.hpp"

namespace orefold {

GatheredRows draw_sample(Dataset& data, Index most_rows, Index classes, const RandomStream& random) {
  const Index rows = data.rows();
  const Index affordable = std::clamp<Index>((1 << 17) / data.width(), 256, most_rows);
  const Index count = std::min(rows, std::max(affordable, 10 * classes));
  data.context().budget(host).require(24.0 * static_cast<double>(count * data.width()), "a sample of the rows");
  std::vector<Index> chosen(count);
  for (Index stretch = 0; stretch < count; ++stretch) {
    const Index first = stretch * (rows / count) + std::min(stretch, rows % count);
    const Index length = rows / count + (stretch < rows % count ? 1 : 0);
    chosen[stretch] = first + static_cast<Index>(random.bits(stretch) % length);
  }
  GatheredRows sample = data.gather(chosen);
  if (data.is_sparse()) sample.rows = sample.sparse.dense();
  return sample;
}

std::unique_ptr<Dataset> open_sample(Context& context, const Points& rows, std::span<const double> weights,
                                     std::span<const Label> labels) {
  const Table table{row_major(rows.values.data(), rows.count(), rows.columns), weights, {}};
  std::shared_ptr<Source> source = std::make_shared<TableSource>(table);
  if (!labels.empty()) source = with_column(source, ColumnArray::of_labels(labels));
  return open_shard(context, source, {.passes = 30}, host);
}

double effective_rows(std::span<const double> weights) {
  const double largest = weights.empty() ? 0 : std::ranges::max(weights);
  if (largest == 0) return 0;
  double sum = 0;
  double squares = 0;
  for (const double weight : weights) {
    sum += weight / largest;
    squares += (weight / largest) * (weight / largest);
  }
  return sum * sum / squares;
}

}  // namespace orefold
