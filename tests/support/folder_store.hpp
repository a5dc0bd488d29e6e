#pragma once

#include <chrono>
#include <string>
#include <utility>

#include "peerloom/store.hpp"

namespace peerloom::test {

/// A store such as a user would write: a file for each key, in a folder that all ranks share.
class FolderStore : public Store {
 public:
  explicit FolderStore(std::string folder) : folder_(std::move(folder)) {}

  /// Throws if the key is set already, which Peerloom promises never to do.
  void set(const std::string& key, const std::string& value) override;
  /// Throws if the key is not set.
  std::string get(const std::string& key) override;
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;
};

}  // namespace peerloom::test
