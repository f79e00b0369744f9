// The input takes the place of a cube's manifest or of its segments. Its checksum is put right first, so that the
// checks behind that one are reached. The cube must then work or be refused.

#include "core/archive.hpp"

#include <unistd.h>

#include <fstream>

#include "answer.hpp"
#include "core/checksum.hpp"
#include "core/message.hpp"
#include "cube/manifest.hpp"
#include "cube/segment_file.hpp"
#include "orefold/error.hpp"

namespace orefold::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::array queries{
    "SELECT ts, city, online, count(*), sum(price), min(price), stddev(price), avg(grams), max(grams), "
    "count(DISTINCT user) FROM facts GROUP BY ROLLUP (city, ts, online) ORDER BY ALL",
    "SELECT year(ts), sum(grams) FILTER (WHERE online) FROM facts WHERE city LIKE '%o' GROUP BY 1"};

void seal(std::span<std::byte> archive) {
  if (archive.size() < 4) return;
  const std::uint32_t checksum = crc32(archive.first(archive.size() - 4));
  std::memcpy(archive.last(4).data(), &checksum, 4);
}

/// Returns a segment's index, which is empty if the segment's last word points nowhere.
std::span<std::byte> index_of(std::span<std::byte> segment) {
  std::size_t start = segment.size();
  if (segment.size() >= 8) std::memcpy(&start, segment.last(8).data(), 8);
  return start < segment.size() && start + 8 <= segment.size() ? segment.subspan(start, segment.size() - 8 - start)
                                                               : std::span<std::byte>();
}

/// Holds a temporary copy of the sample cube.
struct Folder {
  Folder() {
    fs::create_directory(path);
    // libFuzzer's timer would interrupt fs::copy.
    for (const fs::path& file : fs::directory_iterator(sample_cube)) {
      std::ofstream(path / file.filename()) << std::ifstream(file).rdbuf();
    }
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / message("orefold-fuzz-", getpid());
};

void use(Bytes bytes) {
  const bool is_manifest = !bytes.empty() && bytes.front() == std::byte{'O'};
  const std::span<std::byte> archive = is_manifest ? bytes : index_of(bytes);
  seal(archive);
  const Archive parsed = Archive::parse(archive);
  if (Archive::parse(parsed.to_bytes()).to_bytes() != parsed.to_bytes()) std::abort();

  const Folder folder;
  const std::string name = is_manifest ? "manifest" : cube::segment_name(parsed.get<cube::Word>("id"));
  std::ofstream(folder.path / name, std::ios::binary).write(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  Cube cube = Cube::open(folder.path);
  cube.info(small_config());
  for (const char* query : queries) answer(cube, query);
  cube.compact(small_config());
  cube.drop("city = 'Oslo'", small_config());
}

}  // namespace
}  // namespace orefold::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) try {
  orefold::fuzz::use({data, data + size});
  return 0;
} catch (const orefold::Error&) {
  return 0;
}
