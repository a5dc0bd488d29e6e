#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "peerloom/export.hpp"

namespace peerloom {

/// A table of keys that all ranks can reach, through which they find each other. Implement the three
/// virtual functions over what the job already has: a database, a folder, a framework's own store.
///
/// Keys and values are byte strings. Peerloom sets each key once and removes none; its keys start with
/// "peerloom/". A table may serve any number of groups, one after another, but not two that start at once,
/// nor a job after one that failed to start. Threads may share one object if the three functions allow it.
class PEERLOOM_API Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store();

  virtual void set(const std::string& key, const std::string& value) = 0;
  /// The value of a key that `wait` has seen.
  virtual std::string get(const std::string& key) = 0;
  /// Blocks until the key is set, or returns false after `timeout`, which may be zero.
  virtual bool wait(const std::string& key, std::chrono::milliseconds timeout) = 0;

  /// Every rank's value, in rank order. Throws a `Timeout` that lists the ranks that did not come.
  std::vector<std::string> all_gather(int rank, int size, const std::string& value,
                                      std::chrono::milliseconds timeout);
  /// Returns once all ranks have called it.
  void barrier(int rank, int size, std::chrono::milliseconds timeout);
};

}  // namespace peerloom
