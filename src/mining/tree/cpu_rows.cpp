#include "mining/tree/cpu_rows.hpp"

#include <algorithm>
#include <bit>

#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::tree {
namespace {

template <class T>
void replace_with_bins(const ReadingView& reading, Index column, std::span<T> values) {
  constexpr std::size_t abreast = 8;
  for (; values.size() >= abreast; values = values.subspan(abreast)) {
    std::array<double, abreast> raws;
    std::copy_n(values.begin(), abreast, raws.begin());
    const auto bins = reading.bins(raws, column);
    for (std::size_t at = 0; at < abreast; ++at) values[at] = is_missing(raws[at]) ? NAN : static_cast<T>(bins[at]);
  }
  for (T& value : values) value = static_cast<T>(reading.value(value, column));
}

}  // namespace

/// Several rows descend side by side, so that none waits for its own loads alone.
std::vector<std::int32_t> leaves_of(const RoutesView& routes, const Block& block) {
  constexpr Index abreast = 16;
  std::vector<std::int32_t> leaves(block.rows);
  block.visit([&]<class T>(const T* values) {
    for (Index first = 0; first < block.rows; first += abreast) {
      const Index last = std::min(first + abreast, block.rows);
      for (bool has_moved = true; std::exchange(has_moved, false);) {
        for (Index row = first; row < last; ++row) {
          const Fork& fork = routes.forks[leaves[row]];
          if (fork.column < 0) continue;
          leaves[row] = routes.next(fork, values[row * block.columns + fork.column]);
          has_moved = true;
        }
      }
    }
  });
  return leaves;
}

void for_each_target(const ReadingView& reading, const Block& block, std::span<const std::int32_t> targets,
                     const TargetUse& use) {
  std::vector<keyed::Word> words(2 * block.rows);
  Index count = 0;
  keyed::Word bits = 0;
  for (Index row = 0; row < block.rows; ++row) {
    if (targets[row] < 0 || reading.weight(block, row) == 0) continue;
    words[count++] = row << 32 | targets[row];
    bits |= targets[row];
  }
  keyed::sort_on_cpu(nullptr, {words.data()}, {words.data() + count}, count, static_cast<int>(std::bit_width(bits)));
  std::vector<std::int32_t> rows(count);
  for (Index at = 0; at < count; ++at) rows[at] = static_cast<std::int32_t>(words[at] >> 32);
  for (auto first = rows.begin(); first != rows.end();) {
    const auto last =
        std::partition_point(first, rows.end(), [&](Index row) { return targets[row] == targets[*first]; });
    use(targets[*first], {first, last});
    first = last;
  }
}

template <class T>
void read_column(const ReadingView& reading, const Block& block, Index column, RowNumbers rows, T* out) {
  block.visit([=, columns = block.columns](const auto* values) {
    std::ranges::transform(rows, out, [=](Index row) { return static_cast<T>(values[row * columns + column]); });
  });
  const std::span values(out, rows.size());
  if (reading.has_bins(column)) replace_with_bins(reading, column, values);
  if (reading.categories[column] == 0) return;
  for (T& value : values) value = static_cast<T>(reading.value(value, column));
}

template void read_column(const ReadingView&, const Block&, Index, RowNumbers, float*);
template void read_column(const ReadingView&, const Block&, Index, RowNumbers, double*);

}  // namespace orefold::tree
