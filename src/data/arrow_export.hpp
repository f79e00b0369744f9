#pragma once

// Results as an Arrow stream. No buffer is copied.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/shared.hpp"
#include "data/arrow_abi.hpp"

namespace orefold {

struct ExportedField {
  std::string name;
  std::string format;
  std::vector<ExportedField> children{};
};

struct ExportedArray {
  Index length = 0;
  std::vector<const void*> buffers{};
  std::shared_ptr<const void> owner{};  ///< Of the buffers.
  std::vector<ExportedArray> children{};
  Index nulls = 0;
};

/// Gives the columns of the batch with this number.
using BatchColumns = std::function<std::vector<ExportedArray>(Index batch)>;

void export_batches(std::vector<ExportedField> columns, Index batches, BatchColumns columns_of, ArrowArrayStream* out);

}  // namespace orefold
