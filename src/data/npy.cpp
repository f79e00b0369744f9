#include "data/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string_view>

#include "core/files.hpp"
#include "core/message.hpp"
#include "data/column_file.hpp"
#include "data/table_source.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

using namespace std::string_view_literals;

/// These are NumPy's names, in the order of Scalar.
constexpr std::array type_names{"<f2"sv, "<f4"sv, "<f8"sv, "|i1"sv, "<i2"sv, "<i4"sv,
                                "<i8"sv, "|u1"sv, "<u2"sv, "<u4"sv, "<u8"sv};

/// A parser for the header of a mapped .npy file.
class NpyParser {
 public:
  NpyParser(const std::filesystem::path& file, const Mapping& mapping)
      : file_(file), bytes_(reinterpret_cast<const char*>(mapping.data()), mapping.size()) {}

  Matrix matrix() {
    const std::size_t start = read_header();
    Matrix matrix{bytes_.data() + start, type()};
    const std::vector<Index> lengths = shape();
    if (lengths.empty() || lengths.size() > 2) fail(message("it has ", lengths.size(), " dimensions, not 1 or 2"));
    matrix.rows = lengths.front();
    matrix.columns = lengths.size() == 2 ? lengths.back() : 1;
    const bool by_columns = field("fortran_order", ' ', ',') == "True";
    matrix.row_stride = by_columns ? 1 : matrix.columns;
    matrix.column_stride = by_columns ? matrix.rows : 1;
    const Index items = static_cast<Index>(bytes_.size() - start) / size_of(matrix.type);
    if (matrix.columns > 0 && matrix.rows > items / matrix.columns) fail("it is shorter than its header says");
    if (start % 8 != 0) fail("its values are not aligned");
    return matrix;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(message(file_.string(), " cannot be read: ", cause, "."));
  }

  /// Reads the header, and returns the offset of the values.
  std::size_t read_header() {
    if (bytes_.size() < 12 || !bytes_.starts_with("\x93NUMPY")) fail("it is not a .npy file");
    const std::size_t length_bytes = bytes_[6] == 1 ? 2 : 4;
    std::uint32_t length = 0;
    std::memcpy(&length, &bytes_[8], length_bytes);
    header_ = bytes_.substr(8 + length_bytes, length);
    if (header_.size() < length) fail("it ends within its header");
    return 8 + length_bytes + length;
  }

  /// The header is a Python dictionary. This gives what lies between `open` and `close` after a key.
  std::string_view field(std::string_view key, char open, char close) const {
    const std::size_t colon = header_.find(':', header_.find(message("'", key, "'")));
    const std::size_t first = header_.find(open, colon);
    const std::size_t last = first == std::string_view::npos ? first : header_.find(close, first + 1);
    if (last == std::string_view::npos) fail(message("its header has no ", key));
    return header_.substr(first + 1, last - first - 1);
  }

  Scalar type() const {
    const std::string_view name = field("descr", '\'', '\'');
    const auto number = std::ranges::find(type_names, name == "|b1" ? "|u1" : name) - type_names.begin();
    if (number == std::ssize(type_names) || field("descr", ' ', '\'').starts_with('[')) {
      fail("it must hold little-endian floats, integers or booleans");
    }
    return static_cast<Scalar>(number);
  }

  std::vector<Index> shape() const {
    std::vector<Index> lengths;
    std::string_view text = field("shape", '(', ')');
    for (std::size_t next = 0; (next = text.find_first_not_of(", ")) != std::string_view::npos;) {
      const auto [end, error] = std::from_chars(&text[next], text.data() + text.size(), lengths.emplace_back());
      if (error != std::errc{} || lengths.back() < 0) fail("its shape is damaged");
      text.remove_prefix(end - text.data());
    }
    return lengths;
  }

  const std::filesystem::path& file_;
  std::string_view bytes_;
  std::string_view header_;
};

}  // namespace

std::unique_ptr<Source> open_npy(const std::filesystem::path& file, Budget on_host) {
  auto held = std::make_shared<std::pair<Mapping, Reservation>>(InputFile(file).map(), Reservation());
  const Mapping& mapping = held->first;
  const Matrix values = NpyParser(file, mapping).matrix();
  const Table table{values, {}, {}};
  if (values.column_stride == 1 || values.columns == 1)
    return std::make_unique<TableSource>(table, std::vector{values}, held);
  if (mapping.size() > on_host.available() / 2) {
    return open_column_file(file, static_cast<const std::byte*>(values.data) - mapping.data(), values);
  }
  held->second = on_host.reserve(mapping.size(), "a mapped file");
  return std::make_unique<TableSource>(table, std::vector<Matrix>{}, held);
}

}  // namespace orefold
