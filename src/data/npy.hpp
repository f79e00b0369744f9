#pragma once

#include <filesystem>
#include <memory>

#include "data/source.hpp"

namespace orefold {

/// Opens a NumPy file that holds a little-endian matrix or vector. Throws an InputError for anything else.
std::unique_ptr<Source> open_npy(const std::filesystem::path& file, Budget on_host);

}  // namespace orefold
