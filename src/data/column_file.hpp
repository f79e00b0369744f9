#pragma once

#include <filesystem>
#include <memory>

#include "data/source.hpp"

namespace orefold {

/// Opens a matrix that lies column after column in a file, from `offset` on. Its rows are copied out block by block,
/// because mapping a few values of every column would bring far more than those into memory. `shape.data` is not used.
std::unique_ptr<Source> open_column_file(const std::filesystem::path& file, Index offset, const Matrix& shape);

}  // namespace orefold
