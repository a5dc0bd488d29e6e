#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "peerloom/export.hpp"

namespace peerloom {

/// The base of everything that Peerloom throws.
class PEERLOOM_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument or a setting is wrong. The call did nothing, and the group stays usable.
class PEERLOOM_API InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// This machine lacks a driver, a library or a device that was asked for.
class PEERLOOM_API Unavailable : public Error {
 public:
  using Error::Error;
};

/// An allocation failed, on this rank or on a peer. The group stays usable.
class PEERLOOM_API OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A source does not compile. The message holds the compiler's log.
class PEERLOOM_API CompileError : public Error {
 public:
  using Error::Error;
};

/// The group has failed for good: every later call on it throws the same error, on every rank.
class PEERLOOM_API GroupFailure : public Error {
 public:
  explicit GroupFailure(const std::string& message, const std::vector<int>& ranks = {});

  /// Those of the failed group that died, left, aborted it or kept it waiting. Empty for a `Mismatch`, and
  /// where it is not known.
  std::vector<int> ranks() const;

 private:
  std::uint64_t ranks_ = 0;
};

/// A peer did not arrive in time.
class PEERLOOM_API Timeout : public GroupFailure {
 public:
  using GroupFailure::GroupFailure;
};

/// A peer died, or closed the group while others still needed it.
class PEERLOOM_API PeerLost : public GroupFailure {
 public:
  using GroupFailure::GroupFailure;
};

/// Two ranks made different calls.
class PEERLOOM_API Mismatch : public GroupFailure {
 public:
  using GroupFailure::GroupFailure;
};

/// A rank called `Group::abort`.
class PEERLOOM_API Aborted : public GroupFailure {
 public:
  using GroupFailure::GroupFailure;
};

}  // namespace peerloom
