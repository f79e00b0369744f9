#include "engine/open_dataset.hpp"

#include <array>

#include "data/table_source.hpp"
#include "engine/rank_dataset.hpp"
#include "engine/shard_set.hpp"

namespace orefold {

std::unique_ptr<Dataset> open_dataset(Context& context, const std::shared_ptr<Source>& source,
                                      const Workload& workload) {
  source->check_columns(context);
  if (context.ranks().size() > 1) return open_on_ranks(context, source, workload);
  const std::vector<Place> places = choose_places(context, std::array{source.get()}, workload);
  if (places.size() == 1 || source->count_rows(context) == 0)
    return open_shard(context, source, workload, places.front());
  const DatasetMetadata whole = DatasetMetadata::of(context, *source);
  return std::make_unique<ShardSet>(context, whole, std::vector<ShardSet::Part>{{source, 0}}, workload);
}

std::unique_ptr<Dataset> open_dataset(Context& context, const Table& table, const Workload& workload) {
  return open_dataset(context, std::make_shared<TableSource>(table), workload);
}

}  // namespace orefold
