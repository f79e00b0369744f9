#include "data/spool.hpp"

#include <cstring>

#include "data/table_source.hpp"
#include "orefold/error.hpp"

namespace orefold {

void Spool::Array::write(Index first, Index count, const void* rows) const {
  if (file) return file->write(first * row_bytes, rows, count * row_bytes);
  std::memcpy(memory.data() + first * row_bytes, rows, count * row_bytes);
}

bool Spool::fits_in_memory(Index rows) const {
  return rows <= (budget_.available() + reservation_.bytes()) / 2 / schema_.row_bytes();
}

void Spool::grow(Index rows) {
  if (rows <= rows_) return;
  if (!is_on_disk()) {
    if (fits_in_memory(rows) && values_.memory.grow_anonymous(rows * values_.row_bytes) &&
        weights_.memory.grow_anonymous(rows * weights_.row_bytes)) {
      reservation_ = {};
      reservation_ = budget_.reserve(rows * schema_.row_bytes(), "the rows");
    } else {
      move_to_disk();
    }
  }
  rows_ = rows;
}

void Spool::move_to_disk() {
  if (is_on_disk()) return;
  const auto written = [&](const Array& array) {
    Array moved{array.row_bytes, {}, std::make_unique<TemporaryFile>()};
    moved.write(0, rows_, array.memory.data());
    return moved;
  };
  // Nothing changes until both are written, so a full disk loses no row.
  Array values = written(values_);
  if (schema_.weighted) weights_ = written(weights_);
  values_ = std::move(values);
  reservation_ = {};
}

bool Spool::start_on_disk(Index rows) {
  try {
    auto values = std::make_unique<TemporaryFile>();
    auto weights = schema_.weighted ? std::make_unique<TemporaryFile>() : nullptr;
    if (!values->reserve_if_spare(rows * values_.row_bytes)) return false;
    if (weights && !weights->reserve_if_spare(rows * weights_.row_bytes)) return false;
    values_.file = std::move(values);
    weights_.file = std::move(weights);
    return true;
  } catch (const StorageError&) {
    return false;
  }
}

std::byte* Spool::values_in_memory(Index row) const {
  return is_on_disk() ? nullptr : values_.memory.data() + row * values_.row_bytes;
}

void Spool::write_values(Index first, Index count, const void* values) const {
  values_.write(first, count, values);
}

void Spool::write_weights(Index first, Index count, const double* weights) const {
  weights_.write(first, count, weights);
}

std::unique_ptr<Source> Spool::contents() {
  for (Array* array : {&values_, &weights_}) {
    if (array->file) array->memory = array->file->map(rows_ * array->row_bytes, false);
  }
  const Matrix values{values_.memory.data(), schema_.type, rows_, schema_.columns, schema_.columns};
  const std::span weights(reinterpret_cast<const double*>(weights_.memory.data()), schema_.weighted ? rows_ : 0);
  std::vector<Matrix> mapped;
  if (values_.file) mapped.push_back(values);
  if (weights_.file) mapped.push_back(row_major(weights.data(), rows_, 1));
  return std::make_unique<TableSource>(Table{values, weights, schema_.names}, std::move(mapped));
}

}  // namespace orefold
