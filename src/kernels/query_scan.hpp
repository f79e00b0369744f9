#pragma once

// Brute force on the CPU: a screen passes few pairs, and those are measured exactly.

#include <optional>
#include <span>
#include <vector>

#include "core/context.hpp"
#include "kernels/keyed_row.hpp"
#include "kernels/screens.hpp"

namespace orefold {

/// Where a scan puts what it finds. Queries go by their numbers, and keys are squared distances.
class Findings {
 public:
  virtual ~Findings() = default;

  /// Nothing farther than this is wanted. It may fall at any time.
  virtual double ceiling(Index query) const = 0;
  virtual void offer(Index query, std::span<const KeyedRow> entries) = 0;
};

class QueryScan {
 public:
  /// `queries` is plain and on the host. One that starts with a NaN finds nothing, and so does such a row. No value on
  /// either side exceeds `magnitude`.
  QueryScan(Context& context, const Matrix& queries, Scalar row_type, double magnitude);

  static Index bytes_per_query(Index columns) { return 24 * columns + 64; }
  Index worker_bytes() const;

  /// The queries that can find something, and the number of the one at each position.
  Index size() const { return std::ssize(numbers_); }
  Index number_at(Index position) const { return numbers_[position]; }

  struct Job {
    const void* rows;
    Index count;
    Index first_row;
    Index first_query;  ///< A position, and a multiple of `filter_group`.
    Index last_query;
  };

  /// Offers every pair that lies under its query's ceiling, and a few others.
  void scan(int worker, const Job& job, Findings& findings);

 private:
  template <class T>
  class Batch;

  struct alignas(64) Worker {
    Buffer tiles;
    int direct_batches = 0;  ///< That are left before the 16-bit screen gets another try.
  };

  Context& context_;
  const CpuKernels& kernels_;
  Budget& budget_;
  Scalar row_type_;
  double scale_;
  std::vector<Index> numbers_;
  Points queries_;
  std::optional<FilterTables> fine_;
  std::optional<CoarseTables> coarse_;
  std::vector<float> scaled_floats_;  // Empty unless both sides are floats, and then the doubles are.
  std::vector<double> scaled_doubles_;
  std::vector<Worker> workers_;
};

}  // namespace orefold
