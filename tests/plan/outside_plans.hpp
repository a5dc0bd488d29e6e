#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "plan/file/load.hpp"

namespace peerloom::plan {

/// Skips the test where there are no such plans.
inline void for_each_sound_plan_of_mscclpp(const std::function<void(const Plan&)>& check) {
  const char* named = std::getenv("PEERLOOM_MSCCLPP_PLANS");  // NOLINT(concurrency-mt-unsafe): one thread
  const std::filesystem::path folder = named ? named : PEERLOOM_SOURCE_DIR "/../shared/mscclpp";
  if (!is_directory(folder)) GTEST_SKIP() << "PEERLOOM_MSCCLPP_PLANS names no folder of MSCCL++ plans";
  int sound = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder / "plans")) {
    const LoadedPlan loaded = load_plan(file.path());
    if (!verify(loaded).sound()) continue;
    ++sound;
    SCOPED_TRACE(file.path());
    check(loaded.plan);
  }
  EXPECT_GT(sound, 0);
}

}  // namespace peerloom::plan
