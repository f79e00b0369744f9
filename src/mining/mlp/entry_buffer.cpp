#include "mining/mlp/entry_buffer.hpp"

#include <algorithm>

#include "core/device_copy.hpp"

namespace orefold::mlp {
namespace {

constexpr auto buffer_purpose = "a window of rows";
constexpr Index index_bytes = sizeof(std::int32_t);
constexpr Index value_bytes = sizeof(double);

}  // namespace

void EntryBuffer::append(const Entries& rows, Place from) {
  std::vector<Index> starts(rows.rows + 1);
  copy_on(from, starts.data(), rows.starts, std::ssize(starts) * Index{sizeof(Index)});
  const Index first = starts.front() - rows.origin;
  const Index count = starts.back() - starts.front();
  const Index end = starts_.back();
  reserve(end + count);
  copy_on(place_, indices_.data<std::int32_t>() + end, rows.indices + first, count * index_bytes);
  copy_on(place_, values_.data<double>() + end, rows.values + first, count * value_bytes);
  std::transform(starts.begin() + 1, starts.end(), std::back_inserter(starts_),
                 [shift = end - starts.front()](Index start) { return start + shift; });
}

Entries EntryBuffer::view() {
  const Index bytes = std::ssize(starts_) * Index{sizeof(Index)};
  placed_starts_ = budget_.allocate(bytes, buffer_purpose);
  copy_on(place_, placed_starts_.data(), starts_.data(), bytes);
  return {placed_starts_.data<Index>(),
          indices_.data<std::int32_t>(),
          std::ssize(starts_) - 1,
          values_.data<double>(),
          0,
          starts_.back()};
}

void EntryBuffer::reserve(Index count) {
  if (count <= capacity_) return;
  const Index capacity = std::max(count, capacity_ + capacity_ / 2);
  const auto grow = [&](Buffer& buffer, Index entry_bytes) {
    Buffer larger = budget_.allocate(capacity * entry_bytes, buffer_purpose);
    copy_on(place_, larger.data(), buffer.data(), starts_.back() * entry_bytes);
    buffer = std::move(larger);
  };
  grow(indices_, index_bytes);
  grow(values_, value_bytes);
  capacity_ = capacity;
}

}  // namespace orefold::mlp
