#include "core/checksum.hpp"

#include <array>
#include <cstring>

namespace orefold {
namespace {

/// tables[n][byte] is the effect of `byte` followed by n zero bytes, so that eight bytes are folded at once.
constexpr auto tables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> result{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t state = byte;
    for (auto& table : result) {
      for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ ((state & 1) * 0xEDB88320U);
      table[byte] = state;
    }
  }
  return result;
}();

}  // namespace

std::uint32_t crc32(std::span<const std::byte> bytes) {
  std::uint32_t state = ~0U;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= state;
    state = 0;
    for (int position = 0; position < 8; ++position) state ^= tables[7 - position][(word >> (8 * position)) & 0xFF];
  }
  for (const std::byte byte : bytes) state = (state >> 8) ^ tables[0][(state ^ static_cast<unsigned>(byte)) & 0xFF];
  return ~state;
}

}  // namespace orefold
