#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "plan/verify.hpp"

namespace peerloom {

inline testing::AssertionResult failure_with(const Report& report) {
  auto result = testing::AssertionFailure();
  if (report.sound()) result << "the plan is sound";
  for (const Finding& finding : report.findings)
    result << "\n" << name_of(finding.kind) << ": " << finding.message;
  return result;
}

}  // namespace peerloom

namespace peerloom::plan {

inline testing::AssertionResult is_sound(const Plan& plan) {
  const Report report = verify(plan);
  return report.sound() ? testing::AssertionSuccess() : failure_with(report);
}

/// Whether the first finding is of that kind and has those words.
inline testing::AssertionResult is_refused(const Plan& plan, Finding::Kind kind,
                                           std::string_view words = {}) {
  const Report report = verify(plan);
  if (report.sound()) return failure_with(report);
  const Finding& first = report.findings.front();
  const bool matches = first.kind == kind && first.message.find(words) != std::string::npos;
  return matches ? testing::AssertionSuccess() : failure_with(report);
}

}  // namespace peerloom::plan
