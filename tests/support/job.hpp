#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "peerloom/group.hpp"

namespace peerloom::test {

struct Board;

/// Something that one rank of a test tells the others.
enum class Event : std::uint8_t { ready, done, death };

/// One rank of a test's job, and its line to the other ranks, which does not go through Peerloom.
/// Every wait here throws once another rank has thrown.
class Rank {
 public:
  Rank(Board& board, int number, int size, Options options)
      : board_(&board), number_(number), size_(size), options_(std::move(options)) {}

  int number() const { return number_; }
  int size() const { return size_; }
  const Id& id() const;
  Options& options() { return options_; }
  /// A folder that all ranks share, empty at first.
  std::string folder() const;

  Group join() const { return Group::from_id(id(), number_, size_, options_); }

  /// Returns once all ranks have called it.
  void meet();
  void post(Event event) const;
  bool posted(Event event) const;
  void await(Event event) const;
  double seconds_since(Event event) const;
  /// Returns once the body of `peer` has returned and its process, if it has its own, is gone.
  void await_end(int peer) const;
  /// Posts `Event::death`, and kills this process with SIGKILL.
  [[noreturn]] void die() const;

 private:
  void poll(const std::function<bool()>& is_over) const;

  Board* board_;
  int number_;
  int size_;
  Options options_;
  int meetings_ = 0;
};

struct Job {
  int size = 1;
  /// With 0, the ranks are threads of this process.
  int ranks_per_process = 0;
  Options options{};
  /// A new one by default.
  std::optional<Id> id{};
};

/// Runs `body` on each rank. What a rank asserts or throws fails the current test, as does a job that hangs.
/// Returns the names of the files that the job left in its folder.
///
/// A process that has used CUDA cannot fork ranks, so a process rank is this program started again on the
/// current test. It passes over the test's earlier jobs and exits after its own. Outside `body`, a test
/// must therefore do the same each time, and expect nothing of what `body` captures.
std::vector<std::string> run_job(const Job& job, const std::function<void(Rank&)>& body);

/// Whether `run_job` started this process.
bool is_rank_process();

/// Calls `is_over` until it is true. Returns false if it is still not after `limit`.
bool eventually(const std::function<bool()>& is_over, std::chrono::seconds limit = std::chrono::seconds(20));

}  // namespace peerloom::test
