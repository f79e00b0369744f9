#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace orefold {

/// Computes the CRC-32 of zlib and gzip, so that any language can check an archive with its standard library.
std::uint32_t crc32(std::span<const std::byte> bytes);

/// Computes a hash that tells whether memory has changed, at the speed of reading it. It must not be saved in a file.
std::uint64_t fingerprint(std::span<const std::byte> bytes);

}  // namespace orefold
