#include "cube/segment_file.hpp"

#include "core/checksum.hpp"
#include "core/message.hpp"
#include "cube/archive_fields.hpp"

namespace orefold::cube {
namespace {

constexpr Index checked_at_once = Index{4} << 20;
constexpr Index max_piece_size = Index{1} << 24;

SharedDictionary read_dictionary(const Archive& index, const std::string& name, const Axis& axis) {
  auto dictionary = std::make_shared<Dictionary>();
  dictionary->has_null = index.get<bool>(name + ".has_null");
  if (axis.type.kind == Kind::text) {
    dictionary->texts = get_texts(index, name);
  } else {
    dictionary->ordinals = index.get<std::vector<Integer>>(name + ".ordinals");
  }
  const Texts& texts = dictionary->texts;
  const std::vector<Integer>& ordinals = dictionary->ordinals;
  bool is_in_order = std::ranges::adjacent_find(ordinals, std::greater_equal{}) == ordinals.end();
  for (Index code = 1; code < texts.size(); ++code) is_in_order = is_in_order && texts[code - 1] < texts[code];
  require(is_in_order, "a dictionary is out of order");
  return dictionary;
}

/// Holds the bytes of a segment's file that have come from another process, and reads them like a file.
class MemoryFile {
 public:
  explicit MemoryFile(Bytes bytes) : bytes_(std::move(bytes)) {}

  static std::filesystem::path path() { return "A message"; }
  Index size() const { return std::ssize(bytes_); }

  void read(Index offset, void* data, Index bytes) const {
    require(offset + bytes <= size(), "it ends too early");
    std::copy_n(bytes_.begin() + offset, bytes, static_cast<std::byte*>(data));
  }

 private:
  Bytes bytes_;
};

/// Returns a blob that reads a piece from a segment's file. Codes index tables, so they are checked whatever the
/// checksum says.
template <class File>
std::shared_ptr<keyed::Blob> blob_in(const std::shared_ptr<const File>& file, Index offset, Index bytes,
                                     Integer checksum, const keyed::Piece& piece, int codes) {
  const std::vector<keyed::Column> columns(piece.columns.begin(), piece.columns.begin() + codes);
  const std::vector<keyed::IntegerRange> ranges(piece.ranges.begin(), piece.ranges.begin() + codes);
  return std::make_shared<keyed::Blob>(bytes, [=, size = piece.size](Word* words) {
    bool is_whole = offset + bytes <= file->size();
    if (is_whole) file->read(offset, words, bytes);
    is_whole =
        is_whole && crc32({reinterpret_cast<const std::byte*>(words), static_cast<std::size_t>(bytes)}) == checksum;
    for (int column = 0; is_whole && column < codes; ++column) {
      keyed::Values values{columns[column]};
      values.column.data = words;
      const keyed::IntegerRange found = keyed::serial_vectors().ranges({&values, 1}, size).front();
      is_whole = found.least == ranges[column].least && found.most == ranges[column].most;
    }
    if (!is_whole) throw FormatError(message(file->path().string(), " is damaged: some cells fail their check."));
  });
}

std::vector<const keyed::Blob*> blobs_of(const Segment& segment) {
  std::vector<const keyed::Blob*> blobs;
  for (const Cuboid& cuboid : segment.cuboids) {
    for (const keyed::Piece& piece : cuboid.pieces) blobs.push_back(piece.blob.get());
  }
  return blobs;
}

/// Reads every piece from its file without keeping any, and returns how many are damaged.
Index count_damaged(Context& context, std::span<const keyed::Blob* const> blobs) {
  Budget& budget = context.budget(host);
  Index largest = 1;
  for (const keyed::Blob* blob : blobs) largest = std::max(largest, blob->bytes());
  std::atomic<Index> damaged = 0;
  context.run(std::ssize(blobs), context.workers_for(budget.available() / 2 / largest),
              [&](Index number, int /*worker*/) {
                const Buffer words = budget.allocate(blobs[number]->bytes(), "cells");
                try {
                  blobs[number]->read(words.data<Word>());
                } catch (const FormatError&) {
                  ++damaged;
                }
              });
  return damaged;
}

/// Reads a segment from a file or a message, and validates its index.
template <class File>
class SegmentReader {
 public:
  SegmentReader(std::shared_ptr<const File> file, const Schema& schema) : file_(std::move(file)), schema_(schema) {
    const Index size = file_->size();
    require(size >= 8, "it ends too early");
    file_->read(size - 8, &index_start_, 8);
    require(is_within(index_start_, 0, size - 8), "it has no index");
    std::array<char, 8> magic{};
    file_->read(index_start_, magic.data(), 8);
    require(std::string_view(magic.data(), 7) == "OREFOLD", "it has no index");
    Bytes bytes(size - 8 - index_start_);
    file_->read(index_start_, bytes.data(), std::ssize(bytes));
    index_ = Archive::parse(bytes);
  }

  /// Reads the index, and checks the cells too if the file is small.
  SharedSegment read(Word id) {
    SharedSegment segment = read_index(id);
    if (index_start_ > checked_at_once) return segment;
    for (const keyed::Blob* blob : blobs_of(*segment)) blob->read(std::vector<Word>(blob->bytes() / 8).data());
    return segment;
  }

  SharedSegment read_index(Word id) {
    require(index_.get<Word>("id") == id, "it is another segment's file");
    segment_ = {id, index_.get<Index>("rows"), {}, get_texts(index_, "batches")};
    if (index_.arrays().contains("table")) segment_.table = index_.get<std::string>("table");
    require(is_within(segment_.rows, 0, Index{1} << 56), "its number of rows is impossible");
    for (std::size_t axis = 0; axis < schema_.axes.size(); ++axis) {
      segment_.dictionaries.push_back(read_dictionary(index_, message("axis.", axis), schema_.axes[axis]));
    }
    for (const Mask axes : index_.get<std::vector<Mask>>("cuboids")) {
      const Index number = std::ssize(segment_.cuboids);
      require(number < std::ssize(schema_.bases) ? axes == schema_.bases[number] : schema_.has_cuboid_for(axes),
              "a cuboid has the wrong axes");
      Cuboid& cuboid =
          segment_.cuboids.emplace_back(Cuboid{axes, read_lanes(message("cuboid.", number, ".lanes")), {}});
      require(cuboid.lanes.empty() == !cuboid_spec_in(schema_, segment_, axes).kept,
              "a cuboid has the wrong aggregates");
      read_pieces(message("cuboid.", number, ".pieces"), cuboid);
      if (const std::string name = message("cuboid.", number, ".grain"); index_.arrays().contains(name))
        read_coarsening(name, cuboid);
    }
    require(segment_.cuboids.size() >= schema_.bases.size() && offset_ == index_start_, "its index leaves out cells");
    return std::make_shared<Segment>(std::move(segment_));
  }

 private:
  std::vector<LaneId> read_lanes(const std::string& name) const {
    const auto numbers = index_.get<std::vector<Integer>>(name);
    std::vector<LaneId> lanes;
    for (const std::span<const Integer> row : in_rows(numbers, 3)) {
      require(is_within(row[0], -1, std::ssize(schema_.measures) - 1) &&
                  is_within(row[1], 0, static_cast<int>(AggregatePart::products)) &&
                  is_within(row[2], -max_position, max_position),
              "an aggregate is unknown");
      const LaneId id{static_cast<int>(row[0]), static_cast<AggregatePart>(row[1]), static_cast<int>(row[2])};
      require(lanes.empty() ? id == LaneId{}
                            : lanes.back() < id && id.measure >= 0 && (has_digits(id.part) || id.position == 0),
              "the aggregates are out of order");
      lanes.push_back(id);
    }
    return lanes;
  }

  void read_coarsening(const std::string& name, Cuboid& cuboid) const {
    const auto numbers = index_.get<std::vector<Integer>>(name);
    require(segment_.cuboids.size() > schema_.bases.size() && numbers.size() == 2 &&
                is_within(numbers[0], 0, schema_.dimensions - 1) && covers(cuboid.axes, bit(numbers[0])) &&
                schema_.axes[numbers[0]].type.is_time() && is_within(numbers[1], 1, static_cast<int>(Grain::year)),
            "a cuboid has an impossible grain");
    cuboid.coarsening = {static_cast<int>(numbers[0]), static_cast<Grain>(numbers[1])};
  }

  void read_pieces(const std::string& name, Cuboid& cuboid) {
    const std::vector<int> axes = members_of(cuboid.axes);
    const auto numbers = index_.get<std::vector<Integer>>(name);
    for (const std::span<const Integer> row : in_rows(numbers, 2 + 3 * (axes.size() + cuboid.lanes.size()))) {
      keyed::Piece& piece = cuboid.pieces.emplace_back(keyed::Piece{row[0], {}, {}, nullptr});
      require(is_within(piece.size, 1, max_piece_size), "a piece has an impossible size");
      for (std::size_t next = 2; next < row.size(); next += 3) {
        const std::size_t column = piece.ranges.size();
        const auto [least, most, varying] =
            piece.ranges.emplace_back(keyed::IntegerRange{row[next], row[next + 1], static_cast<Word>(row[next + 2])});
        require(least <= most, "a range is impossible");
        require(column >= axes.size() || (least >= 0 && most < segment_.dictionaries[axes[column]]->size()),
                "a code is not in its dictionary");
      }
      const Index bytes = keyed::lay_out(piece, false);
      require(offset_ + bytes <= index_start_, "it ends too early");
      piece.blob =
          blob_in(file_, std::exchange(offset_, offset_ + bytes), bytes, row[1], piece, static_cast<int>(axes.size()));
    }
  }

  std::shared_ptr<const File> file_;
  const Schema& schema_;
  Index index_start_ = 0;
  Archive index_;
  Segment segment_;
  Index offset_ = 0;
};

/// Holds a piece's offset and checksum in the file that is being written.
struct PlacedPiece {
  keyed::Piece* piece;
  int codes;
  Index offset;
  Integer checksum = 0;
};

Archive index_of(const Segment& segment, std::span<const PlacedPiece> placed) {
  Archive index;
  index.put("id", segment.id);
  index.put("rows", segment.rows);
  put_texts(index, "batches", segment.batch_ids);
  if (!segment.table.empty()) index.put("table", segment.table);
  for (Index axis = 0; const SharedDictionary& dictionary : segment.dictionaries) {
    const std::string name = message("axis.", axis++);
    index.put(name + ".has_null", dictionary->has_null);
    index.put(name + ".ordinals", dictionary->ordinals);
    put_texts(index, name, dictionary->texts);
  }
  std::vector<Mask> masks;
  auto next = placed.begin();
  for (const Cuboid& cuboid : segment.cuboids) {
    std::vector<Integer> lanes;
    for (const auto& [measure, part, position] : cuboid.lanes)
      lanes.insert(lanes.end(), {measure, static_cast<int>(part), position});
    std::vector<Integer> pieces;
    for (const keyed::Piece& piece : cuboid.pieces) {
      pieces.insert(pieces.end(), {piece.size, (next++)->checksum});
      for (const auto& [least, most, varying] : piece.ranges)
        pieces.insert(pieces.end(), {least, most, static_cast<Integer>(varying)});
    }
    index.put(message("cuboid.", masks.size(), ".lanes"), lanes);
    index.put(message("cuboid.", masks.size(), ".pieces"), pieces);
    if (const auto [axis, grain] = cuboid.coarsening; grain != Grain::none)
      index.put(message("cuboid.", masks.size(), ".grain"), std::vector<Integer>{axis, static_cast<int>(grain)});
    masks.push_back(cuboid.axes);
  }
  index.put("cuboids", masks);
  return index;
}

/// Tells where the pieces lie in a segment's file, and writes them.
struct FileLayout {
  std::vector<PlacedPiece> placed;
  Index end = 0;

  explicit FileLayout(Segment& segment) {
    for (Cuboid& cuboid : segment.cuboids) {
      for (keyed::Piece& piece : cuboid.pieces) {
        placed.push_back({&piece, std::popcount(cuboid.axes), std::exchange(end, end + piece.blob->bytes())});
      }
    }
  }

  /// Threads call `write(offset, bytes)` at the same time.
  void write_cells(keyed::Workspace& workspace, const std::function<void(Index, std::span<const std::byte>)>& write) {
    Context& context = workspace.context();
    Index largest = 1;
    for (const PlacedPiece& one : placed) largest = std::max(largest, one.piece->blob->bytes());
    const Index with_room = std::min(workspace.work_bytes() / largest, 1 + (end >> 20));
    const int workers = context.workers_for(with_room);
    context.run(std::ssize(placed), workers, [&](Index number, int /*worker*/) {
      const keyed::Piece& piece = *placed[number].piece;
      const keyed::OpenPiece opened = workspace.open(piece, host);
      const std::span<const std::byte> bytes(opened.memory->data(), piece.blob->bytes());
      placed[number].checksum = crc32(bytes);
      write(placed[number].offset, bytes);
    });
  }

  /// Returns the index and its offset, which follow the cells. The cells must be written first.
  Bytes tail(const Segment& segment) const {
    Bytes bytes = index_of(segment, placed).to_bytes();
    std::ranges::copy(std::as_bytes(std::span(&end, 1)), std::back_inserter(bytes));
    return bytes;
  }
};

}  // namespace

std::string segment_name(Word id) {
  return message(std::hex, std::setw(16), std::setfill('0'), id, ".segment");
}

SharedSegment read_segment(const std::shared_ptr<const InputFile>& file, const Schema& schema, Word id) {
  return SegmentReader(file, schema).read(id);
}

SharedSegment write_segment(keyed::Workspace& workspace, const std::filesystem::path& path, const Segment& segment,
                            const std::optional<Permissions>& permissions) {
  auto written = std::make_shared<Segment>(segment);
  FileLayout layout(*written);
  const DurableFile file(path, permissions);
  layout.write_cells(workspace, [&](Index offset, std::span<const std::byte> bytes) { file.write(offset, bytes); });
  file.write(layout.end, layout.tail(*written));
  file.flush();

  const auto readable = std::make_shared<const InputFile>(path);
  for (const auto& [piece, codes, offset, checksum] : layout.placed) {
    // The host keeps only the cells that a query asks for, so that a cube that is appended to does not grow in memory.
    if (piece->blob->best_place() == host)
      piece->blob = blob_in(readable, offset, piece->blob->bytes(), checksum, *piece, codes);
  }
  return written;
}

SegmentCheck check_segment(Context& context, const std::shared_ptr<const InputFile>& file, const Schema& schema,
                           Word id) {
  SegmentCheck check;
  try {
    SharedSegment segment = SegmentReader(file, schema).read_index(id);
    check.rows = segment->rows;
    const std::vector<const keyed::Blob*> blobs = blobs_of(*segment);
    const Index damaged = count_damaged(context, blobs);
    require(damaged == 0, message("the check fails for ", damaged, " of its ", blobs.size(), " pieces"));
    check.segment = std::move(segment);
  } catch (const FormatError& error) {
    check.damage = error.what();
  } catch (const InputError& error) {
    check.damage = error.what();
  }
  return check;
}

Bytes segment_bytes(keyed::Workspace& workspace, Segment segment) {
  segment.id = 0;
  FileLayout layout(segment);
  workspace.context().budget(host).require(static_cast<double>(layout.end), "the cells that go to another process");
  Bytes all(layout.end);
  layout.write_cells(workspace, [&](Index offset, auto bytes) { std::ranges::copy(bytes, all.begin() + offset); });
  const Bytes tail = layout.tail(segment);
  all.insert(all.end(), tail.begin(), tail.end());
  return all;
}

SharedSegment parse_segment(Bytes bytes, const Schema& schema) {
  return SegmentReader(std::make_shared<const MemoryFile>(std::move(bytes)), schema).read(0);
}

}  // namespace orefold::cube
