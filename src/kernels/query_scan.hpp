#pragma once

// This is the brute-force search on the CPU. A screen passes few pairs, and those are measured exactly.

#include <optional>
#include <span>
#include <vector>

#include "core/context.hpp"
#include "kernels/keyed_row.hpp"
#include "kernels/screens.hpp"

namespace orefold {

/// Receives what a scan finds. Queries go by their numbers, and keys are those of measure.hpp.
class ResultHandler {
 public:
  virtual ~ResultHandler() = default;

  /// Returns the query's ceiling: nothing farther than this is wanted. It may fall at any time.
  virtual double ceiling(Index query) const = 0;
  virtual void offer(Index query, std::span<const KeyedRow> entries) = 0;
};

/// A set of queries, prepared for scanning any number of rows against them.
class QueryScan {
 public:
  /// `queries` is plain and on the host. One that starts with a NaN finds nothing, and so does such a row. No value on
  /// either side exceeds `magnitude`.
  QueryScan(Context& context, const Matrix& queries, Scalar row_type, double magnitude);

  static Index bytes_per_query(Index columns) { return 24 * columns + 64; }
  Index worker_bytes() const { return is_screened_ ? tile_bytes_ : 0; }

  /// These two return how many queries can find something, and the number of the one at each position.
  Index size() const { return std::ssize(numbers_); }
  Index number_at(Index position) const { return numbers_[position]; }

  /// A run of rows, and the range of queries to scan them against.
  struct Job {
    const void* rows;
    Index count;
    Index first_row;
    Index first_query;  ///< It is a position, and a multiple of `filter_group`.
    Index last_query;
  };

  /// Offers every pair that lies under its query's ceiling, and a few others.
  void scan(int worker, const Job& job, ResultHandler& handler);

 private:
  template <class T>
  class Batch;

  /// One thread's scratch space and choice of screen.
  struct alignas(64) Worker {
    Buffer tiles;
    int direct_batches = 0;  ///< This many batches are left before the 16-bit screen gets another try.
  };

  Context& context_;
  const CpuKernels& kernels_;
  Budget& budget_;
  Scalar row_type_;
  double scale_;
  bool is_screened_ = false;  // Otherwise every pair is measured.
  Index tile_bytes_ = 0;
  std::vector<Index> numbers_;
  Points queries_;
  std::optional<FilterTables> fine_;
  std::optional<CoarseTables> coarse_;
  // If both sides are floats, only these are filled, and otherwise only the doubles.
  std::vector<float> scaled_floats_;
  std::vector<double> scaled_doubles_;
  std::vector<Worker> workers_;
};

}  // namespace orefold
