#include "core/archive.hpp"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include "core/checksum.hpp"
#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

static_assert(std::endian::native == std::endian::little, "archives are little-endian");

constexpr std::string_view magic{"OREFOLD\0", 8};
constexpr std::uint32_t format_version = 1;
constexpr std::size_t max_rank = 8;
constexpr Index data_alignment = 8;

[[noreturn]] void reject(std::string_view fault) {
  throw FormatError(message("The archive is damaged: ", fault, "."));
}

class ByteWriter {
 public:
  void write(const void* data, std::size_t size) {
    const std::size_t start = bytes.size();
    bytes.resize(start + size);
    if (size > 0) std::memcpy(&bytes[start], data, size);
  }
  template <class T>
  void write(T value) {
    write(&value, sizeof value);
  }
  void align() { bytes.resize(round_up(std::ssize(bytes), data_alignment)); }

  Bytes bytes;
};

class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  Index remaining() const { return std::ssize(bytes_) - position_; }

  std::span<const std::byte> take(Index size) {
    if (size > remaining()) reject("it ends too early");
    return bytes_.subspan(std::exchange(position_, position_ + size), size);
  }
  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string read_text(Index size) { return {reinterpret_cast<const char*>(take(size).data()), std::size_t(size)}; }
  void align() { take(round_up(position_, data_alignment) - position_); }

 private:
  std::span<const std::byte> bytes_;
  Index position_ = 0;
};

Archive::Array read_array(ByteReader& reader) {
  Archive::Array array;
  const auto type = reader.read<std::uint8_t>();
  const auto rank = reader.read<std::uint8_t>();
  if (type > static_cast<int>(Scalar::uint64) || rank > max_rank) reject("an array has an unknown type or rank");
  array.type = static_cast<Scalar>(type);
  Index size = size_of(array.type);
  for (int axis = 0; axis < rank; ++axis) {
    array.shape.push_back(reader.read<Index>());
    if (array.shape.back() < 0 || __builtin_mul_overflow(size, array.shape.back(), &size)) {
      reject("an array has an impossible shape");
    }
  }
  reader.align();
  const auto data = reader.take(size);
  array.data.assign(data.begin(), data.end());
  return array;
}

void check_envelope(std::span<const std::byte> bytes) {
  ByteReader reader(bytes);
  if (bytes.size() < magic.size() || reader.read_text(magic.size()) != magic) {
    throw FormatError("This is not an Orefold file.");
  }
  if (const auto version = reader.read<std::uint32_t>(); version > format_version) {
    throw FormatError(message("The archive has format version ", version, ", and this release reads up to version ",
                              format_version, ". Upgrade Orefold."));
  }
  const auto stored = ByteReader(bytes.last(sizeof(std::uint32_t))).read<std::uint32_t>();
  if (stored != crc32(bytes.first(bytes.size() - sizeof stored))) reject("its checksum does not match");
}

}  // namespace

Archive Archive::parse(std::span<const std::byte> bytes) {
  check_envelope(bytes);
  ByteReader reader(bytes.first(bytes.size() - sizeof(std::uint32_t)));
  reader.take(magic.size() + sizeof format_version);
  Archive archive;
  for (auto count = reader.read<std::uint32_t>(); count > 0; --count) {
    std::string name = reader.read_text(reader.read<std::uint32_t>());
    if (!archive.arrays_.try_emplace(std::move(name), read_array(reader)).second) reject("a name occurs twice");
  }
  if (reader.remaining() != 0) reject("bytes follow the last array");
  return archive;
}

Bytes Archive::to_bytes() const {
  constexpr std::size_t most_framing = 128;  // This bounds the overhead of one array, or of the whole.
  std::size_t size = most_framing;
  for (const auto& [name, array] : arrays_) size += most_framing + name.size() + array.data.size();
  ByteWriter writer;
  writer.bytes.reserve(size);
  writer.write(magic.data(), magic.size());
  writer.write(format_version);
  writer.write(static_cast<std::uint32_t>(arrays_.size()));
  for (const auto& [name, array] : arrays_) {
    writer.write(static_cast<std::uint32_t>(name.size()));
    writer.write(name.data(), name.size());
    writer.write(array.type);
    writer.write(static_cast<std::uint8_t>(array.shape.size()));
    for (const Index length : array.shape) writer.write(length);
    writer.align();
    writer.write(array.data.data(), array.data.size());
  }
  writer.write(crc32(writer.bytes));
  return std::move(writer.bytes);
}

void Archive::put_array(const std::string& name, Scalar type, std::vector<Index> shape, const void* data) {
  if (shape.size() > max_rank) throw InputError(message("'", name, "' has more than ", max_rank, " dimensions."));
  Index size = size_of(type);
  for (const Index length : shape) size *= length;
  const auto* first = static_cast<const std::byte*>(data);
  arrays_[name] = {type, std::move(shape), Bytes(first, first + size)};
}

const Bytes& Archive::find(const std::string& name, Scalar type, std::size_t rank) const {
  const auto found = arrays_.find(name);
  if (found == arrays_.end()) reject(message("it lacks '", name, "'"));
  const Array& array = found->second;
  if (array.type != type || array.shape.size() != rank) reject(message("'", name, "' has the wrong type"));
  return array.data;
}

}  // namespace orefold
