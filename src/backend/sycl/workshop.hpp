#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace peerloom::backend::sycl {

/// A private, temporary folder in which a compiler runs. It is removed with all that is in it.
class Workshop {
 public:
  struct Outcome {
    bool succeeded = false;
    /// Standard output and error together.
    std::string log;
  };

  Workshop();
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop();

  const std::filesystem::path& folder() const { return folder_; }
  /// Makes the folders that `name` goes through, and returns the file's path.
  std::string write(const std::string& name, std::string_view text) const;
  static std::string read(const std::filesystem::path& file);

  /// Runs a program with no shell, and with none of the variables that add to its include path.
  Outcome run(std::vector<std::string> words) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace peerloom::backend::sycl
