#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "group/member.hpp"

namespace peerloom::group {

inline constexpr Call meeting{.kind = Call::Kind::meet};

inline Settings posing(std::vector<int> hosts, std::chrono::nanoseconds timeout = std::chrono::seconds(20)) {
  Settings settings;
  settings.pose_hosts = std::move(hosts);
  settings.timeout = timeout;
  return settings;
}

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

/// Runs `body` on a thread for each number below `count`, and returns what each threw.
inline std::vector<std::string> on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::string> errors(static_cast<std::size_t>(count));
  std::vector<std::thread> threads;
  threads.reserve(errors.size());
  for (int number = 0; number < count; ++number) {
    threads.emplace_back([&, number] { errors[number] = error_of([&] { body(number); }); });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

inline std::vector<std::string> on_members(int size, const Settings& settings,
                                           const std::function<void(Member&)>& body) {
  const Id id = Id::create();
  return on_threads(size, [&](int rank) {
    Member member(id, {.rank = rank, .size = size}, settings);
    body(member);
  });
}

inline auto all_fine() { return testing::Each(testing::IsEmpty()); }
inline auto all_say(const std::string& phrase) { return testing::Each(testing::HasSubstr(phrase)); }

}  // namespace peerloom::group
