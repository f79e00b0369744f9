#pragma once

// What the library does with a network's parameters and moments.

#include "core/archive.hpp"
#include "orefold/mlp.hpp"

namespace orefold::mlp {

inline const void* address_of(const Numbers& numbers) {
  return numbers.visit([](auto values) -> const void* { return values.data(); });
}

/// In memory of their own, even if the type is the same.
Numbers copy_as(Scalar type, const Numbers& numbers);

/// False for NaN.
bool are_within(const Numbers& numbers, double magnitude);

/// Numbers as a field of a pass.
struct Parameters : Numbers {
  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);
};

}  // namespace orefold::mlp
