#pragma once

// A segment's file, as docs/formats.md lays it out. Reading throws a FormatError unless everything is consistent.

#include "core/archive.hpp"
#include "core/durable_file.hpp"
#include "cube/segment.hpp"

namespace orefold::cube {

std::string segment_name(Word id);

/// Cells are read and checked when they are first used, or at once in a small file.
SharedSegment read_segment(const std::shared_ptr<const InputFile>& file, const Schema& schema, Word id);

/// Returns the same segment, with its cells now read from this file, except those that a GPU holds.
SharedSegment write_segment(keyed::Workspace& workspace, const std::filesystem::path& path, const Segment& segment,
                            const std::optional<Permissions>& permissions);

/// What reading all of a segment's file has shown.
struct SegmentCheck {
  SharedSegment segment;      ///< It is null if the file is damaged.
  std::optional<Index> rows;  ///< They are known if the index is sound.
  std::string damage;
};

/// Reads and checks the index and every piece. Damage and a failing disk are reported, and not thrown.
SegmentCheck check_segment(Context& context, const std::shared_ptr<const InputFile>& file, const Schema& schema,
                           Word id);

/// A segment as a message, which has no id.
Bytes segment_bytes(keyed::Workspace& workspace, Segment segment);
SharedSegment parse_segment(Bytes bytes, const Schema& schema);

}  // namespace orefold::cube
