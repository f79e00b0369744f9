#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "orefold/config.hpp"
#include "orefold/matrix.hpp"

struct ArrowArrayStream;

namespace orefold {
namespace detail {
class OpenData;
}

/// A table of rows, with the settings to run on them. It keeps what makes later passes faster, such as the rows on a
/// GPU, within the memory limit. One thread may use it at a time.
class Data {
 public:
  /// The numbers must outlive the Data, and must not change.
  explicit Data(const Matrix& rows, const Config& config = {});

  /// Maps a file that holds a matrix or a vector.
  static Data from_npy(const std::filesystem::path& file, const Config& config = {});

  /// Takes over a stream of record batches, and reads it once, on the calling thread, during the first pass. Rows that
  /// do not fit in memory go to a temporary file. Columns may be floats, integers or booleans, and a null becomes NaN.
  static Data from_arrow(ArrowArrayStream* stream, const Config& config = {});

  Data(Data&& other) noexcept;
  Data& operator=(Data&& other) noexcept;
  ~Data();

  /// Returns the number of rows in this process. It reads a stream to its end, if no pass has yet.
  std::int64_t rows();
  std::int64_t columns() const;

  /// The list is empty unless the source has names.
  const std::vector<std::string>& column_names() const;

 private:
  friend class detail::OpenData;

  explicit Data(std::unique_ptr<detail::OpenData> open);

  std::unique_ptr<detail::OpenData> open_;
};

}  // namespace orefold
