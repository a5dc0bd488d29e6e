#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <thread>

#include "support/board.hpp"
#include "support/job.hpp"

namespace peerloom::test {
namespace {

using Clock = std::chrono::steady_clock;

std::int64_t now() { return Clock::now().time_since_epoch().count(); }

}  // namespace

bool eventually(const std::function<bool()>& is_over, std::chrono::seconds limit) {
  const auto deadline = Clock::now() + limit;
  while (!is_over()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

const Id& Rank::id() const { return board_->id; }

std::string Rank::folder() const { return board_->folder.data(); }

void Rank::poll(const std::function<bool()>& is_over) const {
  eventually([&] { return is_over() || board_->given_up; }, std::chrono::seconds(120));
  if (!is_over()) throw std::runtime_error("gave up waiting for another rank of the test");
}

void Rank::meet() {
  const int everyone = ++meetings_ * size_;
  ++board_->arrivals;
  poll([&] { return board_->arrivals >= everyone; });
}

void Rank::post(Event event) const { board_->posted_at.at(static_cast<std::size_t>(event)) = now(); }

bool Rank::posted(Event event) const { return board_->posted_at.at(static_cast<std::size_t>(event)) != 0; }

void Rank::await(Event event) const {
  poll([&] { return posted(event); });
}

double Rank::seconds_since(Event event) const {
  const Clock::duration elapsed(now() - board_->posted_at.at(static_cast<std::size_t>(event)));
  return std::chrono::duration<double>(elapsed).count();
}

void Rank::await_end(int peer) const {
  poll([&] { return board_->ended.at(peer).load(); });
}

void Rank::die() const {
  std::fflush(nullptr);
  board_->meant_to_die.at(number_) = true;
  post(Event::death);
  ::kill(::getpid(), SIGKILL);
  for (;;) ::pause();
}

}  // namespace peerloom::test
