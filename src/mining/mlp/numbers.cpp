#include "mining/mlp/numbers.hpp"

#include <algorithm>

#include "kernels/magnitude_check.hpp"

namespace orefold::mlp {
namespace {

/// It goes square by square, so that both sides stay in the cache.
template <class T>
void transpose_matrix(const T* from, Index height, Index width, T* to) {
  constexpr Index side = 32;
  for (Index top = 0; top < height; top += side) {
    for (Index left = 0; left < width; left += side) {
      for (Index column = left; column < std::min(left + side, width); ++column) {
        for (Index row = top; row < std::min(top + side, height); ++row)
          to[column * height + row] = from[row * width + column];
      }
    }
  }
}

}  // namespace

Numbers transpose_heads(const Numbers& sets, Index set_size, Index height, Index width) {
  return sets.visit([=]<class T>(std::span<const T> values) {
    std::vector<T> copy(values.begin(), values.end());
    for (Index first = 0; first + set_size <= sets.size(); first += set_size) {
      transpose_matrix(values.data() + first, height, width, copy.data() + first);
    }
    return Numbers(std::move(copy));
  });
}

Numbers copy_as(Scalar type, const Numbers& numbers) {
  return visit_real(type, [&]<class T>(T) {
    return numbers.visit([](auto values) { return Numbers(std::vector<T>(values.begin(), values.end())); });
  });
}

bool are_within(const Numbers& numbers, double magnitude) {
  return numbers.visit([=](auto values) { return magnitudes_of(values).largest <= magnitude; });
}

void Parameters::save(Archive& archive, const std::string& name) const {
  archive.put(name + ".type", type());
  archive.put_array(name, type(), {size()}, address_of(*this));
}

void Parameters::load(const Archive& archive, const std::string& name) {
  *this = {visit_real(archive.get<Scalar>(name + ".type"),
                      [&]<class T>(T) { return Numbers(archive.get<std::vector<T>>(name)); })};
}

}  // namespace orefold::mlp
