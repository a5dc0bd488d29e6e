#include "support/job.hpp"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <thread>

#include "base/text.hpp"
#include "support/board.hpp"
#include "support/pes.hpp"
#include "support/rank_process.hpp"

namespace peerloom::test {
namespace {

using Body = std::function<void(Rank&)>;

constexpr std::chrono::seconds job_limit(400);

/// Counts the current test's jobs. A process rank runs its test once, so only its parent sees repeats,
/// and tells them apart by when they started.
int next_job_number() {
  static std::pair<const testing::TestInfo*, testing::TimeInMillis> current;
  static int jobs = 0;
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  const std::pair run(test, test->result()->start_timestamp());
  if (std::exchange(current, run) != run) jobs = 0;
  return jobs++;
}

void run_rank(const Job& job, const Body& body, Board& board, int number) {
  SCOPED_TRACE(testing::Message() << "on rank " << number << " of " << job.size);
  try {
    Rank rank(board, number, job.size, job.options);
    body(rank);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "unexpected exception: " << error.what();
    board.given_up = true;
  }
}

bool all_ended(const Job& job, const Board& board) {
  return std::all_of(board.ended.begin(), board.ended.begin() + job.size,
                     [](const std::atomic<bool>& ended) { return ended.load(); });
}

void run_as_threads(const Job& job, const Body& body, Board& board) {
  std::vector<std::jthread> threads;
  threads.reserve(job.size);
  for (int number = 0; number < job.size; ++number) {
    threads.emplace_back([&, number] {
      run_rank(job, body, board, number);
      board.ended.at(number) = true;
    });
  }
  if (eventually([&] { return all_ended(job, board); }, job_limit)) return;
  // A thread cannot be ended from outside, so no later test could run.
  ADD_FAILURE() << "the job hangs";
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

int end_of_process(const Job& job, int first_rank) {
  return std::min(job.size, first_rank + job.ranks_per_process);
}

[[noreturn]] void run_assignment(const Job& job, const Body& body, const Assignment& assignment) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  {
    const SharedBoard board{Descriptor(assignment.board_descriptor)};
    std::vector<std::jthread> threads;
    for (int number = assignment.first_rank + 1; number < end_of_process(job, assignment.first_rank);
         ++number) {
      threads.emplace_back([&, number] { run_rank(job, body, *board, number); });
    }
    run_rank(job, body, *board, assignment.first_rank);
  }
  std::exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
}

void judge(RankProcess& process, int first_rank, const Board& board) {
  const std::optional<int> status = process.status();
  const std::string output = process.output();
  std::string fault;
  if (!status) {
    fault = "hangs";
  } else if (WIFSIGNALED(*status) && !board.meant_to_die.at(first_rank)) {
    fault = "died of signal " + std::to_string(WTERMSIG(*status));
  } else if (WIFEXITED(*status) ? WEXITSTATUS(*status) != 0 : output.find(": Failure") != std::string::npos) {
    // A rank that was meant to die has no exit code to tell of what it asserted before.
    fault = "failed";
  }
  if (!fault.empty())
    ADD_FAILURE() << "the process of rank " << first_rank << ' ' << fault << ":\n" << output;
}

void run_as_processes(const Job& job, int job_number, const SharedBoard& board) {
  std::deque<RankProcess> processes;
  for (int first = 0; first < job.size; first += job.ranks_per_process) {
    processes.emplace_back(Assignment{job_number, first, board.descriptor()});
  }
  const auto process_of = [&](int rank) -> RankProcess& { return processes[rank / job.ranks_per_process]; };
  const auto reap = [&] {
    for (int rank = 0; rank < job.size; ++rank) board->ended.at(rank) = process_of(rank).status().has_value();
    return all_ended(job, *board);
  };
  eventually(reap, job_limit);
  for (int first = 0; first < job.size; first += job.ranks_per_process)
    judge(process_of(first), first, *board);
}

void make_folder(Board& board) {
  const std::string pattern = std::filesystem::temp_directory_path() / "peerloom-test-XXXXXX";
  pattern.copy(board.folder.data(), board.folder.size() - 1);
  if (::mkdtemp(board.folder.data()) == nullptr) throw_errno("cannot make the job's folder");
}

std::vector<std::string> remove_folder(const Board& board) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(board.folder.data())) {
    names.push_back(entry.path().filename());
  }
  std::filesystem::remove_all(board.folder.data());
  return names;
}

void prepare(const Job& job, Board& board) {
  board.id = job.id ? *job.id : Id::create();
  make_folder(board);
}

std::vector<std::string> run_as_pe(const Job& job, const Body& body) {
  if (job.size != pe_count()) return {};
  const SharedBoard board(share_board_among_pes([&](Board& fresh) { prepare(job, fresh); }));
  // Backwards, so that nothing can take a rank for a PE's number.
  const int number = job.size - 1 - own_pe();
  run_rank(job, body, *board, number);
  board->ended.at(number) = true;
  EXPECT_TRUE(eventually([&] { return all_ended(job, *board); }, job_limit)) << "the job hangs";
  return own_pe() == 0 ? remove_folder(*board) : std::vector<std::string>();
}

}  // namespace

bool is_rank_process() { return own_assignment().has_value(); }

std::vector<std::string> run_job(const Job& job, const Body& body) {
  if (runs_as_pe()) return run_as_pe(job, body);
  const int job_number = next_job_number();
  if (const std::optional<Assignment> assignment = own_assignment()) {
    if (assignment->job == job_number) run_assignment(job, body, *assignment);
    return {};
  }
  const SharedBoard board;
  prepare(job, *board);
  if (job.ranks_per_process == 0) {
    run_as_threads(job, body, *board);
  } else {
    run_as_processes(job, job_number, board);
  }
  return remove_folder(*board);
}

}  // namespace peerloom::test
