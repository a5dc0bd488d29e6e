#include "support/throws.hpp"

namespace peerloom::test {

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& phrases) {
  for (const std::string& phrase : phrases) {
    if (text.find(phrase) == std::string::npos) {
      return testing::AssertionFailure() << '"' << phrase << "\" is missing from: " << text;
    }
  }
  return testing::AssertionSuccess() << text;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

std::vector<int> culprits_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const GroupFailure& failure) {
    return failure.ranks();
  }
  return {-1};
}

}  // namespace peerloom::test
