#pragma once

// These helpers work on the arrays that hold a network's parameters and moments.

#include "core/archive.hpp"
#include "orefold/mlp.hpp"

namespace orefold::mlp {

inline const void* address_of(const Numbers& numbers) {
  return numbers.visit([](auto values) -> const void* { return values.data(); });
}

/// Copies the numbers into memory of their own, even if the type is the same.
Numbers copy_as(Scalar type, const Numbers& numbers);

/// Copies some sets of `set_size` numbers, and transposes the matrix of `height` by `width` that starts each.
Numbers transpose_heads(const Numbers& sets, Index set_size, Index height, Index width);

/// Returns whether no number exceeds the magnitude. A NaN makes it false.
bool are_within(const Numbers& numbers, double magnitude);

/// Numbers that can be serialised as a field of a pass.
struct Parameters : Numbers {
  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);
};

}  // namespace orefold::mlp
