// Keeps sales in a cube, adds a second day, and prints the revenue of each shop and of all.
// Usage: cube NEW_FOLDER [DEVICE]

#include <iostream>
#include <orefold/cube.hpp>
#include <orefold/error.hpp>

namespace of = orefold;

struct Sales {
  std::vector<int> day;
  std::vector<int> shop;
  std::vector<double> price;

  of::cube::Rows rows() const {
    using of::cube::Array;
    const auto count = std::ssize(day);
    return std::vector{Array::of("day", day.data(), count), Array::of("shop", shop.data(), count),
                       Array::of("price", price.data(), count)};
  }
};

int main(int count, char** words) try {
  if (count < 2) throw of::InputError("Name a folder for the cube.");
  of::Config config;
  if (count > 2) config.device = words[2];

  const Sales first{{1, 1, 1}, {7, 8, 7}, {1e16, 2.5, 1}};
  const Sales second{{2, 2}, {7, 9}, {-1e16, 4}};
  of::Cube::build(first.rows(), {.dimensions = {"day", "shop"}, .measures = {"price"}, .path = words[1]}, config);

  of::Cube cube = of::Cube::open(words[1]);
  cube.append(second.rows(), "day 2", config);
  const of::cube::Result result =
      cube.sql("SELECT coalesce(shop, 0), sum(price) FROM facts GROUP BY ROLLUP (shop) ORDER BY shop", config);
  for (std::int64_t row = 0; row < result.rows(); ++row) {
    std::cout << std::get<std::int64_t>(result.at(row, 0)) << ' ' << std::get<double>(result.at(row, 1)) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
