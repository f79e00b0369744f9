#pragma once

#include <memory>
#include <vector>

#include "data/source.hpp"

namespace orefold {

/// A source whose rows all have an address: in memory, on a GPU, or in a mapped file.
class TableSource final : public Source {
 public:
  /// `mapped` lists those of the table's arrays that are shared or read-only mappings of files, row after row and with
  /// no negative stride. They are read from disk ahead of a pass, and paged out behind it unless they fit in memory.
  explicit TableSource(Table table, std::vector<Matrix> mapped = {}, std::shared_ptr<const void> owner = nullptr);

  std::optional<Index> known_rows() override { return table_.values.rows; }
  std::optional<Table> table() override { return table_; }
  bool is_resident() override { return mapped_.empty() || (paged_in_ && *paged_in_); }
  /// A window is twice as large as a stream's, since there is no decoder and a window takes little time.
  Index window_rows(const Budget& on_host) override;
  Index reading_bytes(const Budget& on_host) override;
  std::shared_ptr<Reader> read(Context& context, Index window_rows) override;
  std::shared_ptr<Source> slice(Context& context, Index first, Index count) override;
  void release_memory(Context& context) override;

 private:
  /// Returns the bytes that a row brings into memory, with whatever lies between it and the next.
  Index spanned_row_bytes() const;

  Table table_;
  std::vector<Matrix> mapped_;
  std::shared_ptr<const void> owner_;
  bool may_stay_ = true;
  Reservation staying_;
  // This is null unless the pages stay in memory. A reader sets it when it has been through them.
  std::shared_ptr<bool> paged_in_;
};

}  // namespace orefold
