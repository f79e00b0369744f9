#pragma once

#include "orefold/error.hpp"

namespace orefold {

/// A value is NaN where none may be. A caller that could drop or fill it adds how to ask for that.
class MissingValue : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace orefold
