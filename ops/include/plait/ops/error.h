#pragma once

#include "plait/engine/error.h"

namespace plait {

/// An index or axis that is out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// A shape or value that an operator cannot take, or a write to a read-only array.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A dtype that an operator cannot take.
class TypeError : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
