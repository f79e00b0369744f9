#pragma once

// An OLAP cube: aggregates for every combination of dimensions that occurs, queried in SQL. See docs/cube.md.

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

/// A named column of numbers that the caller owns: a matrix of one column, in memory, in a mapped file or on a GPU.
struct Array {
  std::string name;
  Matrix values;
  bool is_boolean = false;  ///< For bytes that are 0 or 1.

  template <class T>
    requires std::is_arithmetic_v<T>
  static Array of(std::string name, const T* data, std::int64_t rows, Place place = host) {
    return {std::move(name), {data, scalar_of<T>(), rows, 1, 1, 1, place}, std::is_same_v<T, bool>};
  }
};

/// Arrays of one length, or a stream of record batches, which the call takes over. Other columns are left alone.
using Rows = std::variant<std::vector<Array>, ArrowArrayStream*>;

struct Options {
  std::vector<std::string> dimensions;  ///< "country", or with a grain "ts:hour".
  std::vector<std::string> measures{};  ///< "bytes", "stddev(ms)", "count(distinct user)".

  /// Lists of dimensions to aggregate to in advance. Without a value, they are chosen automatically.
  std::optional<std::vector<std::vector<std::string>>> rollups{};

  std::filesystem::path path{};  ///< A folder to keep the cube in. If empty, it is in memory.
};

struct Info {
  struct Dimension {
    std::string name;
    std::string type;
    std::string grain;  ///< Empty if it has none.
    std::int64_t members = 0;
  };

  struct Measure {
    std::string name;
    std::string type;
    std::vector<std::string> aggregates;
  };

  struct Rollup {
    std::vector<std::string> dimensions;
    std::string distinct;  ///< The column whose distinct values it keeps, or empty if it keeps the aggregates.
    std::int64_t cells = 0;
    std::int64_t bytes = 0;
    std::int64_t segments = 0;  ///< How many have it.
  };

  std::int64_t rows = 0;
  std::int64_t cells = 0;       ///< Summed over the segments.
  std::int64_t cell_bytes = 0;  ///< Of those cells, with the dimensions' dictionaries.
  std::int64_t bytes = 0;       ///< With distinct values and roll-ups too.
  std::int64_t segments = 0;
  std::int64_t batches = 0;  ///< Those that had an id.
  std::vector<Dimension> dimensions;
  std::vector<Measure> measures;
  std::vector<Rollup> rollups;
};

class ResultColumn;

/// The rows that a query gives.
class Result {
 public:
  /// The first is NULL. Decimals, dates, timestamps and integers beyond 64 bits come as text.
  using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

  std::int64_t rows() const;
  const std::vector<std::string>& names() const { return names_; }
  Value at(std::int64_t row, std::int64_t column) const;

  /// Fills `out` with a stream of record batches, which the caller must release. It may outlive this object.
  void to_arrow(ArrowArrayStream* out) const;

 private:
  friend class ResultBuilder;

  std::vector<std::string> names_;
  std::shared_ptr<const std::vector<ResultColumn>> columns_;
};

/// What reading all of a cube's folder has shown.
struct Verification {
  struct Damage {
    std::string file;  ///< Its name in the folder.
    std::string problem;
    std::optional<std::int64_t> lost_rows;  ///< It has no value if their number is unknown.
  };

  std::vector<Damage> damage;  ///< It is empty if the cube is sound.
  std::int64_t sound_segments = 0;
  std::int64_t sound_rows = 0;
};

/// Reads and checks every file of a cube, even of one that does not open. It changes nothing, and writers may go on.
Verification verify(const std::filesystem::path& path, const Config& config = {});

/// Does the same, and copies the sound segments to a new cube, in a folder that is new or empty.
Verification salvage(const std::filesystem::path& path, const std::filesystem::path& new_path,
                     const Config& config = {});

class Store;
struct CubeAccess;

}  // namespace cube

/// Threads may use one cube at the same time, and processes one folder. A query sees whole batches, and all that were
/// appended before it began. A change that fails or is cancelled leaves the cube as it was.
class Cube {
 public:
  static Cube build(const cube::Rows& rows, const cube::Options& options, const Config& config = {});
  static Cube open(const std::filesystem::path& path);

  /// Returns false, and changes nothing, if a batch with this id was appended before. In a folder, the rows survive a
  /// crash once it returns. It waits while another writer is at work.
  bool append(const cube::Rows& rows, const std::optional<std::string>& batch_id = {}, const Config& config = {});

  /// The table is called `facts`.
  cube::Result sql(std::string_view query, const Config& config = {}) const;

  /// What the query would read, in words.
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
