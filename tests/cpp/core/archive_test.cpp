#include "core/archive.hpp"

#include <gtest/gtest.h>

#include <random>
#include <string_view>

#include "core/checksum.hpp"
#include "data/encoding.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

Bytes sample() {
  Archive archive;
  archive.put("count", Index{-7});
  archive.put("text", std::string("größe"));
  archive.put("nothing", std::vector<float>{});
  archive.put("encoding", Encoding{{1.5, 2}, {3, 4}, true});
  return archive.to_bytes();
}

TEST(Checksum, GivesThePublishedCheckValue) {
  EXPECT_EQ(crc32(std::as_bytes(std::span(std::string_view("123456789")))), 0xCBF43926U);
}

TEST(Archive, ReturnsWhatWasPut) {
  const Archive archive = Archive::parse(sample());
  EXPECT_EQ(archive.get<Index>("count"), -7);
  EXPECT_EQ(archive.get<std::string>("text"), "größe");
  EXPECT_TRUE(archive.get<std::vector<float>>("nothing").empty());
  const auto encoding = archive.get<Encoding>("encoding");
  EXPECT_EQ(encoding.mean, (std::vector<double>{1.5, 2}));
  EXPECT_TRUE(encoding.unit_length);
}

TEST(Archive, RefusesAMissingNameOrAnotherType) {
  const Archive archive = Archive::parse(sample());
  EXPECT_THROW(archive.get<Index>("absent"), FormatError);
  EXPECT_THROW(archive.get<double>("count"), FormatError);
  EXPECT_THROW(archive.get<std::vector<Index>>("count"), FormatError);
}

TEST(Archive, ChecksSizesEvenWhenTheChecksumMatches) {
  std::mt19937 random(0);
  const Bytes good = sample();
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Bytes bytes = good;
    if (trial % 4 == 0) bytes.resize(4 + random() % (bytes.size() - 4));
    bytes[random() % bytes.size()] = static_cast<std::byte>(random());
    const std::uint32_t checksum = crc32(std::span(bytes).first(bytes.size() - 4));
    std::memcpy(&bytes[bytes.size() - 4], &checksum, 4);
    try {
      EXPECT_EQ(Archive::parse(bytes).arrays().size(), Archive::parse(good).arrays().size());
    } catch (const FormatError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace orefold
