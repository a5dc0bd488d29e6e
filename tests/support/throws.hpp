#pragma once

#include <gtest/gtest.h>

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "peerloom/error.hpp"

namespace peerloom::test {

/// Whether `text` holds each of `phrases`.
testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& phrases);

/// Whether `action` throws an `Expected` whose message holds each of `phrases`.
template <class Expected>
testing::AssertionResult throws(const std::function<void()>& action,
                                const std::vector<std::string>& phrases = {}) {
  try {
    action();
  } catch (const Expected& error) {
    return mentions(error.what(), phrases);
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << "it threw another kind of error: " << error.what();
  }
  return testing::AssertionFailure() << "it threw nothing";
}

/// The message of the `Error` that `action` throws, or an empty one.
std::string error_of(const std::function<void()>& action);

/// The `ranks` of the `GroupFailure` that `action` throws, or -1.
std::vector<int> culprits_of(const std::function<void()>& action);

}  // namespace peerloom::test
