#include "mining/mlp/numbers.hpp"

#include "kernels/magnitude_check.hpp"

namespace orefold::mlp {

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
