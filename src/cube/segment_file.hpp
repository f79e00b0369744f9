#pragma once

// docs/formats.md gives the layout of a segment's file. Reading throws a FormatError unless everything is consistent.

#include "core/archive.hpp"
#include "core/durable_file.hpp"
#include "cube/segment.hpp"

namespace orefold::cube {

std::string segment_name(Word id);

/// Reads a segment's index. Cells are read and checked when they are first used, or at once in a small file.
SharedSegment read_segment(const std::shared_ptr<const InputFile>& file, const Schema& schema, Word id);

/// Writes a segment, and returns one whose cells are read from this file, except those that a GPU holds.
SharedSegment write_segment(keyed::Workspace& workspace, const std::filesystem::path& path, const Segment& segment,
                            const std::optional<Permissions>& permissions);

/// Reports what `check_segment` found in a segment's file.
struct SegmentCheck {
  SharedSegment segment;      ///< It is null if the file is damaged.
  std::optional<Index> rows;  ///< They are known if the index is sound.
  std::string damage;
};

/// Reads and checks the index and every piece. Damage and a failing disk are reported, and not thrown.
SegmentCheck check_segment(Context& context, const std::shared_ptr<const InputFile>& file, const Schema& schema,
                           Word id);

/// Serialises a segment for another process, without its id.
Bytes segment_bytes(keyed::Workspace& workspace, Segment segment);
SharedSegment parse_segment(Bytes bytes, const Schema& schema);

}  // namespace orefold::cube
