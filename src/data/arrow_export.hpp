#pragma once

// Exports results as an Arrow stream. No buffer is copied.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/shared.hpp"
#include "data/arrow_abi.hpp"

namespace orefold {

/// The description from which an ArrowSchema is made.
struct ExportedField {
  std::string name;
  std::string format;
  std::vector<ExportedField> children{};
};

/// The description from which an ArrowArray is made.
struct ExportedArray {
  Index length = 0;
  std::vector<const void*> buffers{};
  std::shared_ptr<const void> owner{};  ///< Keeps the buffers alive.
  std::vector<ExportedArray> children{};
  Index nulls = 0;
};

/// Returns the columns of the batch with this number.
using BatchColumns = std::function<std::vector<ExportedArray>(Index batch)>;

void export_batches(std::vector<ExportedField> columns, Index batches, BatchColumns columns_of, ArrowArrayStream* out);

}  // namespace orefold
