// Any text must give a result or a complaint about the input.

#include "answer.hpp"
#include "orefold/error.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  static const orefold::Cube cube = orefold::Cube::open(orefold::fuzz::sample_cube);
  orefold::fuzz::answer(cube, {reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const orefold::InputError&) {
  return 0;
} catch (const orefold::LimitError&) {
  return 0;
}
