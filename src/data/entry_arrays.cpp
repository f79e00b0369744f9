#include "data/entry_arrays.hpp"

#include <algorithm>

#include "data/encoding.hpp"
#include "data/table.hpp"

namespace orefold {
namespace {

constexpr auto entries_purpose = "a block of rows";
constexpr Index most_piece_rows = Index{1} << 13;

bool needs_conversion(const EntryArrays& arrays) {
  return arrays.values && (arrays.unit_length || arrays.values->type != Scalar::float64 || !is_plain(*arrays.values));
}

/// Returns the most entries in a piece, or 0 for no limit. A read from a file must be long enough to repay its call,
/// and converted values must stay in the core's cache.
Index most_piece_entries(const EntryArrays& arrays) {
  if (arrays.starts.is_on_disk() || arrays.indices.is_on_disk()) return Index{1} << 16;
  return needs_conversion(arrays) || arrays.positions != nullptr ? Index{1} << 12 : 0;
}

template <class T>
const T* in_memory(const StoredArray<T>& array, Index first, Index count, Budget& budget, HostArray<T>& scratch) {
  if (!array.is_on_disk()) return array.data() + first;
  array.read(first, count, scratch.reuse(budget, count, entries_purpose));
  return scratch.data();
}

Entries piece_of(const EntryArrays& arrays, const Index* starts, Index rows, Budget& budget,
                 EntryArrays::Scratch& scratch) {
  const Index origin = starts[0];
  const Index count = starts[rows] - origin;
  const double* values = nullptr;
  if (needs_conversion(arrays)) {
    arrays.read_values(origin, count, scratch.values.reuse(budget, count, entries_purpose));
    for (Index row = 0; arrays.unit_length && row < rows; ++row)
      scale_to_unit_length(scratch.values.data() + (starts[row] - origin), starts[row + 1] - starts[row]);
    values = scratch.values.data();
  } else if (arrays.values) {
    values = static_cast<const double*>(arrays.values->data) + origin;
  }
  if (arrays.positions == nullptr)
    return {starts, in_memory(arrays.indices, origin, count, budget, scratch.indices), rows, values, origin, count};
  arrays.read_indices(origin, count, scratch.indices.reuse(budget, count, entries_purpose));
  return {starts, scratch.indices.data(), rows, values, origin, count};
}

}  // namespace

std::vector<std::int32_t> positions_of(std::span<const std::int32_t> columns, Index width) {
  std::vector<std::int32_t> positions(width);
  for (std::int32_t position = 0; const std::int32_t column : columns) positions[column] = position++;
  return positions;
}

Index EntryArrays::start_of(Index row) const {
  Index start = 0;
  starts.read(row, 1, &start);
  return start;
}

void EntryArrays::read_indices(Index first_entry, Index count, std::int32_t* out) const {
  indices.read(first_entry, count, out);
  for (Index at = 0; at < count && positions != nullptr; ++at) out[at] = positions[out[at]];
}

void EntryArrays::read_values(Index first_entry, Index count, double* out) const {
  encode_rows(orefold::slice(values.value(), first_entry, count), {.widens = true}, out);
}

void EntryArrays::visit(Index first_row, Index count, Budget& budget, Scratch& scratch, const UsePiece& use) const {
  const Index most_entries = most_piece_entries(*this);
  if (most_entries == 0) return use(first_row, piece_of(*this, starts.data() + first_row, count, budget, scratch));
  for (const Index last_row = first_row + count; first_row < last_row;) {
    const Index known = std::min(last_row - first_row, most_piece_rows);
    const Index* bounds = in_memory(starts, first_row, known + 1, budget, scratch.starts);
    for (Index done = 0; done < known;) {
      const Index* end = std::upper_bound(bounds + done, bounds + known + 1, bounds[done] + most_entries);
      const Index length = std::max<Index>(end - bounds - done - 1, 1);
      use(first_row + done, piece_of(*this, bounds + done, length, budget, scratch));
      done += length;
    }
    first_row += known;
  }
}

Index EntryArrays::scratch_bytes() const {
  return most_piece_entries(*this) * (values ? 16 : 8);
}

}  // namespace orefold
