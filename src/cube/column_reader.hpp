#pragma once

#include "cube/input.hpp"
#include "data/interner.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {

/// This is thrown when a value does not fit the type that its column has in the cube.
struct TypeMismatch : InputError {
  TypeMismatch(const std::string& text, std::string column, const Type& given)
      : InputError(text), column(std::move(column)), given(given) {}

  std::string column;
  Type given;
};

/// Reads one column of an input as one column of a cube.
class ColumnReader {
 public:
  ColumnReader(Axis column, const ColumnFormat& format) : column_(std::move(column)), format_(format) {}

  const Axis& column() const { return column_; }

  /// Returns whether the chunks' `numbers` are already the cube's ordinals.
  bool is_plain() const;

  /// Fills the ordinals and whether each is valid. Text gets its numbers in `texts`, or zeros if that is null.
  /// Throws a TypeMismatch that names a value which the column cannot hold.
  void read(const InputBatch& batch, const ColumnChunk& chunk, Index first, std::span<Integer> out, std::uint8_t* valid,
            Interner* texts) const;

  /// Turns ordinals of the input's type into those of the cube's, in place.
  void convert(Index first_row, std::span<Integer> out, const std::uint8_t* valid) const;

 private:
  Integer stored_at(const ArrowArray& array, Index position, Index row, Interner* texts) const;
  void look_up(const ArrowArray& dictionary, Index first_row, std::span<Integer> inout, std::uint8_t* valid,
               Interner* texts) const;
  bool convert_days(std::span<Integer> out, const std::uint8_t* valid) const;
  void convert_each(Index first_row, std::span<Integer> out, const std::uint8_t* valid) const;
  bool can_convert() const;
  bool needs_conversion() const;
  std::optional<Integer> convert_number(Integer ordinal) const;
  std::optional<Integer> convert_time(Integer ticks) const;
  void convert_to_periods(Index first_row, std::span<Integer> out, const std::uint8_t* valid) const;
  Integer start_of_date(Integer second) const;
  [[noreturn]] void reject_time(Index row) const;
  [[noreturn]] void reject(Index row, const std::string& complaint) const;

  Axis column_;
  ColumnFormat format_;
};

}  // namespace orefold::cube
