#pragma once

#include "orefold/error.hpp"

namespace orefold {

/// The error for a NaN where none may be. A caller that could drop or fill it adds to the message how to ask for that.
class MissingValue : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace orefold
