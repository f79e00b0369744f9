#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace orefold {

/// CRC-32 as in zlib and gzip, so that any language can check an archive with its standard library.
std::uint32_t crc32(std::span<const std::byte> bytes);

/// Tells whether memory has changed, at the speed of reading it. No file may hold one.
std::uint64_t fingerprint(std::span<const std::byte> bytes);

}  // namespace orefold
