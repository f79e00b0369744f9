#pragma once

// An OLAP cube holds aggregates for every combination of dimensions that occurs, and answers SQL. See docs/cube.md.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "orefold/config.hpp"
#include "orefold/matrix.hpp"

struct ArrowArrayStream;

namespace orefold {
namespace cube {

/// An array is a named column of numbers that the caller owns. It may be in memory, in a mapped file or on a GPU.
struct Array {
  std::string name;
  Matrix values;
  bool is_boolean = false;  ///< It is true for bytes that are 0 or 1.

  template <class T>
    requires std::is_arithmetic_v<T>
  static Array of(std::string name, const T* data, std::int64_t rows, Place place = host) {
    return {std::move(name), {data, scalar_of<T>(), rows, 1, 1, 1, place}, std::is_same_v<T, bool>};
  }
};

/// Rows are arrays of one length, or a stream of record batches, which the call takes over. Unused columns are ignored.
using Rows = std::variant<std::vector<Array>, ArrowArrayStream*>;

/// Declares a new cube.
struct Options {
  std::vector<std::string> dimensions;  ///< Each is like "country", or "ts:hour" with a grain.
  std::vector<std::string> measures{};  ///< Each is like "bytes", "median(ms)" or "count(distinct user)".

  /// Each roll-up is a list of dimensions to aggregate to in advance. Without a value, they are chosen automatically.
  std::optional<std::vector<std::vector<std::string>>> rollups{};

  std::filesystem::path path{};  ///< The cube is kept in this folder, or in memory if it is empty.

  /// Each lists the dimensions that some query uses together, and perhaps one distinct count or quantile that it asks
  /// for. If any are given, and all the dimensions would have about a cell for each row, the cube keeps only these.
  std::vector<std::vector<std::string>> cuboids{};
};

/// Describes a cube's columns, roll-ups and size.
struct Info {
  struct Dimension {
    std::string name;
    std::string type;
    std::string grain;  ///< It is empty if there is none.
    std::int64_t members = 0;
  };

  struct Measure {
    std::string name;
    std::string type;
    std::vector<std::string> aggregates;
  };

  struct Rollup {
    std::vector<std::string> dimensions;  ///< A time has its grain, as in "ts:month", if that is not the dimension's.
    std::string distinct;  ///< It keeps this column's values or buckets, or the aggregates if this is empty.
    std::int64_t cells = 0;
    std::int64_t bytes = 0;
    std::int64_t segments = 0;  ///< This many segments have it.
  };

  std::int64_t rows = 0;
  std::int64_t cells = 0;       ///< They are summed over the segments.
  std::int64_t cell_bytes = 0;  ///< This covers those cells and the dimensions' dictionaries.
  std::int64_t bytes = 0;       ///< This covers distinct values and roll-ups too.
  std::int64_t segments = 0;
  std::int64_t batches = 0;  ///< Only batches that had an id count.
  std::vector<Dimension> dimensions;
  std::vector<Measure> measures;
  std::vector<std::pair<std::string, std::string>> pairs;  ///< It keeps the covariance of each.
  std::vector<Rollup> bases;  ///< These are made from the rows. Most cubes have one with all the dimensions.
  std::vector<Rollup> rollups;
};

class ResultColumn;

/// Holds the rows that a query gives.
class Result {
 public:
  /// The first alternative is NULL. Decimals, dates, timestamps and integers beyond 64 bits come as text.
  using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

  std::int64_t rows() const;
  const std::vector<std::string>& names() const { return names_; }
  Value at(std::int64_t row, std::int64_t column) const;

  /// Fills `out` with a stream of record batches, which the caller must release. It may outlive this object.
  void to_arrow(ArrowArrayStream* out) const;

 private:
  friend Result result_of(std::vector<std::string> names, std::vector<ResultColumn> columns);

  std::vector<std::string> names_;
  std::shared_ptr<const std::vector<ResultColumn>> columns_;
};

/// Reports what `verify` or `salvage` found in a cube's folder.
struct Verification {
  struct Damage {
    std::string file;  ///< This is its name in the folder.
    std::string problem;
    std::optional<std::int64_t> lost_rows;  ///< It has no value if their number is unknown.
  };

  std::vector<Damage> damage;  ///< It is empty if the cube is sound.
  std::int64_t sound_segments = 0;
  std::int64_t sound_rows = 0;
};

/// Reads and checks every file of a cube, even of one that does not open. It changes nothing, and writers may go on.
Verification verify(const std::filesystem::path& path, const Config& config = {});

/// Verifies a cube, and copies its sound segments to a new cube, in a folder that is new or empty.
Verification salvage(const std::filesystem::path& path, const std::filesystem::path& new_path,
                     const Config& config = {});

class Store;
struct CubeAccess;

}  // namespace cube

/// A cube holds aggregates of rows, in memory or in a folder. Threads may use one cube at the same time, and processes
/// one folder. A query sees whole batches, and all that were appended before it began. A change that fails or is
/// cancelled leaves the cube as it was.
class Cube {
 public:
  static Cube build(const cube::Rows& rows, const cube::Options& options, const Config& config = {});
  static Cube open(const std::filesystem::path& path);

  /// Adds a batch of rows. Returns false, and changes nothing, if a batch with this id was appended before. In a
  /// folder, the rows survive a crash once it returns. It waits while another writer is at work.
  bool append(const cube::Rows& rows, const std::optional<std::string>& batch_id = {}, const Config& config = {});

  /// Runs a query. The cube is the table `facts`.
  cube::Result sql(std::string_view query, const Config& config = {}) const;

  /// Describes in words what the query would read.
  std::string explain(std::string_view query) const;

  cube::Info info(const Config& config = {}) const;

  /// Writes a copy to a folder that is new, is empty, or holds a cube to replace.
  void save(const std::filesystem::path& path, const Config& config = {}) const;

  /// Removes the rows for which a condition on dimensions is true, and returns their number.
  std::int64_t drop(std::string_view condition, const Config& config = {});

  /// Merges all segments into one.
  void compact(const Config& config = {});

  /// Reads and checks every file, and throws a FormatError that names each damaged one. A cube in memory has no files.
  void verify(const Config& config = {}) const;

 private:
  friend struct cube::CubeAccess;

  explicit Cube(std::shared_ptr<cube::Store> store) : store_(std::move(store)) {}

  std::shared_ptr<cube::Store> store_;
};

}  // namespace orefold
