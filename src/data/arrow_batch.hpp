#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/scalar.hpp"
#include "data/arrow_values.hpp"

namespace orefold {

/// An owner that takes over one of Arrow's structures, and releases it.
template <class Struct>
class ArrowOwner {
 public:
  ArrowOwner() = default;
  explicit ArrowOwner(Struct& taken) : value_(taken) { taken.release = nullptr; }
  ArrowOwner(const ArrowOwner&) = delete;
  ArrowOwner& operator=(const ArrowOwner&) = delete;
  ~ArrowOwner() {
    if (value_.release != nullptr) value_.release(&value_);
  }

  Struct& operator*() { return value_; }
  const Struct& operator*() const { return value_; }
  Struct* operator->() { return &value_; }
  const Struct* operator->() const { return &value_; }

 private:
  Struct value_{};
};

void require_record_batches(const ArrowSchema& schema);

/// The name and type of one column of a record batch.
struct ArrowField {
  std::string name;
  ArrowFormat format;
};

/// Returns the columns of a record batch. Throws an InputError that names any column that does not hold numbers.
std::vector<ArrowField> fields_of(const ArrowSchema& schema);

/// A record batch of numbers.
class ArrowBatch {
 public:
  /// Takes over the array. Throws an InputError if it does not fit the fields.
  ArrowBatch(const std::vector<ArrowField>& fields, ArrowArray& array);

  Index rows() const { return array_->length; }
  Index columns() const { return std::ssize(columns_); }

  /// Writes a rectangle of the batch row by row, with NaN for each null. T is float or double.
  template <class T>
  void copy(Index first_row, Index rows, Index first_column, Index columns, T* out) const;

 private:
  struct Column {
    ArrowLayout layout;
    Scalar type;
    const void* values;
    const std::uint8_t* validity;  // This is null if all values are valid.
    Index offset;

    /// Returns the address of a row's value if the column holds T and has no nulls, and otherwise null.
    template <class T>
    const void* plain(Index row) const;
  };

  template <class T>
  static void copy_column(const Column& column, Index first, Index rows, T* out, Index stride);

  ArrowOwner<ArrowArray> array_;
  std::vector<Column> columns_;
};

}  // namespace orefold
