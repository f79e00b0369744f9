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

std::uint64_t fingerprint(std::span<const std::byte> bytes) {
  // Each step is one-to-one, so a change to any one word changes the result.
  const auto mixed = [](std::uint64_t state, std::uint64_t word) {
    const std::uint64_t product = (state ^ word) * 0x9E3779B97F4A7C15ULL;
    return (product ^ (product >> 32)) * 0xD6E8FEB86659FD93ULL;
  };
  std::array<std::uint64_t, 8> lanes{bytes.size()};
  for (; bytes.size() >= sizeof lanes; bytes = bytes.subspan(sizeof lanes)) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + lane * sizeof word, sizeof word);
      lanes[lane] = mixed(lanes[lane], word);
    }
  }
  std::uint64_t state = crc32(bytes);
  for (const std::uint64_t lane : lanes) state = mixed(state, lane);
  return state;
}

}  // namespace orefold
