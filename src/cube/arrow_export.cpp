// A result as an Arrow stream of one batch. Columns of 64 bits are shared, not copied.

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "core/message.hpp"
#include "cube/result.hpp"
#include "data/arrow_batch.hpp"

namespace orefold::cube {
namespace {

using Columns = std::shared_ptr<const std::vector<ResultColumn>>;

/// What an exported schema or array owns.
template <class Struct>
struct Holder {
  explicit Holder(std::size_t count = 0) : children(count) {
    for (ArrowOwner<Struct>& child : children) addresses.push_back(&*child);
  }

  /// Gives itself to the structure.
  static void attach(std::unique_ptr<Holder> holder, Struct& out) {
    out.n_children = std::ssize(holder->addresses);
    out.children = holder->addresses.data();
    out.private_data = holder.release();
    out.release = [](Struct* released) {
      delete static_cast<Holder*>(released->private_data);
      released->release = nullptr;
    };
  }

  std::vector<ArrowOwner<Struct>> children;
  std::vector<Struct*> addresses;
  std::string format;
  std::string name;
  Columns columns;
  std::array<const void*, 3> buffers{};
  std::vector<std::uint8_t> validity;
  std::vector<Integer> converted;
};

bool has_long_text(const ResultColumn& column) {
  return column.texts.letters.size() > INT32_MAX;
}

bool is_wide(const ResultColumn& column) {
  return column.type.kind == Kind::decimal || !column.highs.empty();
}

std::string format_of(const ResultColumn& column) {
  if (is_wide(column)) return message("d:", max_digits, ",", column.type.scale);
  switch (column.type.kind) {
    case Kind::boolean: return "b";
    case Kind::real: return column.type.is_single ? "f" : "g";
    case Kind::text: return has_long_text(column) ? "U" : "u";
    case Kind::date: return "tdD";
    case Kind::timestamp: return message(column.type.scale == 9 ? "tsn:" : "tsu:", column.type.is_utc ? "UTC" : "");
    default: return "l";
  }
}

void describe(std::unique_ptr<Holder<ArrowSchema>> holder, std::string format, std::string name, ArrowSchema& out) {
  constexpr int nullable = 2;
  out = {};
  out.format = (holder->format = std::move(format)).c_str();
  out.name = (holder->name = std::move(name)).c_str();
  out.flags = nullable;
  Holder<ArrowSchema>::attach(std::move(holder), out);
}

template <class Flags>
void set_bits(const Flags& flags, void* bits) {
  for (std::size_t row = 0; row < flags.size(); ++row) {
    static_cast<std::uint8_t*>(bits)[row / 8] |= (flags[row] != 0 ? 1U : 0U) << row % 8;
  }
}

/// Puts the values after `first` zeros.
template <class T>
void narrow(std::span<const Integer> values, Index first, std::vector<Integer>& out) {
  out.resize(values.size() * sizeof(T) / 8 + 2);
  for (Index position = first; const Integer value : values) {
    const T narrowed = std::is_integral_v<T> ? static_cast<T>(value) : static_cast<T>(bits_as<double>(value));
    std::memcpy(reinterpret_cast<char*>(out.data()) + sizeof(T) * position++, &narrowed, sizeof narrowed);
  }
}

const void* values_of(const ResultColumn& column, std::vector<Integer>& converted) {
  if (is_wide(column)) {
    for (Index row = 0; row < column.size(); ++row) {
      converted.insert(converted.end(),
                       {column.lows[row], column.highs.empty() ? column.lows[row] >> 63 : column.highs[row]});
    }
  } else if (column.type.kind == Kind::boolean) {
    converted.resize(divide_up(column.size(), 64));
    set_bits(column.lows, converted.data());
  } else if (column.type.kind == Kind::text) {
    (has_long_text(column) ? narrow<std::int64_t> : narrow<std::int32_t>)(column.texts.ends, 1, converted);
  } else if (column.type.kind == Kind::date) {
    narrow<std::int32_t>(column.lows, 0, converted);
  } else if (column.type.is_single) {
    narrow<float>(column.lows, 0, converted);
  } else {
    return column.lows.data();
  }
  return converted.data();
}

void export_column(const Columns& columns, const ResultColumn& column, ArrowArray& out) {
  auto holder = std::make_unique<Holder<ArrowArray>>();
  holder->columns = columns;
  out.length = column.size();
  out.null_count = std::ranges::count(column.valid, 0);
  if (out.null_count > 0) {
    holder->validity.resize(divide_up(column.size(), 8));
    set_bits(column.valid, holder->validity.data());
  }
  holder->buffers = {holder->validity.data(), values_of(column, holder->converted), column.texts.letters.data()};
  out.n_buffers = column.type.kind == Kind::text ? 3 : 2;
  out.buffers = holder->buffers.data();
  Holder<ArrowArray>::attach(std::move(holder), out);
}

struct Stream {
  std::vector<std::string> names;
  Columns columns;
  bool has_rows;

  void fill(ArrowSchema& out) const {
    auto holder = std::make_unique<Holder<ArrowSchema>>(names.size());
    for (std::size_t column = 0; column < names.size(); ++column) {
      describe(std::make_unique<Holder<ArrowSchema>>(), format_of((*columns)[column]), names[column],
               *holder->children[column]);
    }
    describe(std::move(holder), "+s", "", out);
  }

  void fill(ArrowArray& out) {
    out = {};
    if (!has_rows) return;
    auto holder = std::make_unique<Holder<ArrowArray>>(names.size());
    for (std::size_t column = 0; column < names.size(); ++column)
      export_column(columns, (*columns)[column], *holder->children[column]);
    out.length = columns->front().size();
    out.n_buffers = 1;
    out.buffers = holder->buffers.data();
    Holder<ArrowArray>::attach(std::move(holder), out);
    has_rows = false;
  }
};

template <class Struct>
int fill(ArrowArrayStream* stream, Struct* out) try {
  static_cast<Stream*>(stream->private_data)->fill(*out);
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

}  // namespace

void Result::to_arrow(ArrowArrayStream* out) const {
  const auto no_message = [](ArrowArrayStream*) -> const char* { return nullptr; };
  const auto release = [](ArrowArrayStream* stream) {
    delete static_cast<Stream*>(stream->private_data);
    stream->release = nullptr;
  };
  *out = {fill<ArrowSchema>, fill<ArrowArray>, no_message, release, new Stream{names_, columns_, rows() > 0}};
}

}  // namespace orefold::cube
