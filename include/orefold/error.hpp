#pragma once

#include <stdexcept>

namespace orefold {

/// The base of every error that Orefold throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The data or an argument is unusable. The message names the cause and a remedy.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The work would exceed the memory limit, and was refused before allocating.
class LimitError : public Error {
 public:
  using Error::Error;
};

/// The GPU that was asked for is missing, or failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A temporary file could not be made or written, as when the disk is full. None is left behind.
class StorageError : public Error {
 public:
  using Error::Error;
};

/// A file or message is damaged, or comes from a newer version.
class FormatError : public Error {
 public:
  using Error::Error;
};

}  // namespace orefold
