#include "group/hub.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <list>
#include <thread>

#include "base/arithmetic.hpp"
#include "group/rank_set.hpp"
#include "group/thread.hpp"
#include "group/wait.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using Outcome = Socket::Outcome;

constexpr auto poll_period = 20ms;

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

struct Answer {
  int centre = 0;
  Failure refusal;
};

}  // namespace

struct Hub::Hello {
  Credentials::Secret secret{};
  /// Ranks share structures in memory, so they must be of one release.
  std::array<char, 32> release{PEERLOOM_VERSION};
  int rank = 0;
  int size = 0;
  std::uint64_t pose = 0;
};

Hub::Hub(const Id& id, const Position& position, const Settings& settings)
    : credentials_(Credentials::of(id)),
      position_(position),
      links_(static_cast<std::size_t>(position.size)) {
  for (const int ranks : settings.pose_hosts) pose_ = scramble(pose_ + static_cast<std::uint64_t>(ranks));
  const std::string name = fmt::format("peerloom-{}-{:016x}{:016x}-{}", ::geteuid(), credentials_.name[0],
                                       credentials_.name[1], position.host.value_or(0));
  const std::chrono::nanoseconds timeout = settings.timeout;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  do {
    if (position.size == 1) {
      centre_ = 0;
    } else if (auto listener = Socket::listen(name)) {
      listener_ = std::move(*listener);
      centre_ = position.rank;
    } else if (auto socket = Socket::connect(name); !socket || !ask_admission(std::move(*socket), deadline)) {
      std::this_thread::sleep_for(1ms);
    }
    if (centre_ >= 0) return;
  } while (std::chrono::steady_clock::now() < deadline);
  throw Timeout(
      fmt::format("timed out: rank {} waited {:g} s in start-up, and the rank that came first did not "
                  "admit it: that rank is stopped, or has another id",
                  position.rank, std::chrono::duration<double>(timeout).count()));
}

bool Hub::ask_admission(Socket socket, std::chrono::steady_clock::time_point deadline) {
  Hello hello{.secret = credentials_.secret, .rank = position_.rank, .size = position_.size, .pose = pose_};
  if (socket.send(bytes_of(hello)) != Outcome::done) return false;
  Answer answer;
  std::vector<Descriptor> board;
  Outcome outcome = Outcome::again;
  while (outcome == Outcome::again && std::chrono::steady_clock::now() < deadline) {
    Socket::poll(std::array{&std::as_const(socket)}, poll_period);
    outcome = socket.receive(bytes_of(answer), board);
  }
  if (outcome != Outcome::done) return false;
  if (answer.refusal) answer.refusal.raise();
  if (board.empty()) throw Error("cannot receive the group's memory: too many open files (ulimit -n)");
  links_.at(static_cast<std::size_t>(answer.centre)) = std::move(socket);
  centre_ = answer.centre;
  board_ = std::move(board.front());
  return true;
}

Board Hub::open_board() {
  if (!is_centre()) return {position_.size, std::exchange(board_, Descriptor())};
  Board board(position_.size);
  board_ = board.share();
  return board;
}

Failure Hub::objection(const Hello& hello) const {
  const auto mismatch = [](const std::string& text) { return Failure(Failure::Kind::mismatch, text); };
  if (hello.release != Hello().release) {
    return mismatch(
        fmt::format("rank {} and rank {} run different releases of Peerloom", centre_, hello.rank));
  }
  if (hello.size != position_.size || hello.rank < 0 || hello.rank >= hello.size) {
    return mismatch(fmt::format("ranks disagree on the group's size: rank {} says {}, but rank {} says {}",
                                centre_, position_.size, hello.rank, hello.size));
  }
  if (hello.pose != pose_) {
    return mismatch(fmt::format("rank {} and rank {} disagree on PEERLOOM_POSE_HOSTS", centre_, hello.rank));
  }
  if (hello.rank == centre_ || links_[static_cast<std::size_t>(hello.rank)]) {
    return mismatch(fmt::format("two members of the group both say that they are rank {}", hello.rank));
  }
  return {};
}

bool Hub::hear(Member& member, Socket& visitor) {
  Hello hello;
  std::vector<Descriptor> ignored;
  const Outcome outcome = visitor.receive(bytes_of(hello), ignored);
  if (outcome == Outcome::again) return false;
  if (outcome == Outcome::closed || hello.secret != credentials_.secret) return true;

  Answer answer{.centre = centre_, .refusal = objection(hello)};
  if (answer.refusal) {
    visitor.send(bytes_of(answer));
    member.fail(answer.refusal);
    return true;
  }
  // If this fails, the visitor tries again or has died.
  if (visitor.send(bytes_of(answer), std::array{board_.get()}) == Outcome::done) {
    links_[static_cast<std::size_t>(hello.rank)] = std::move(visitor);
  }
  return true;
}

bool Hub::admit_some(Member& member, std::list<Socket>& visitors, std::chrono::milliseconds at_most) {
  constexpr std::size_t most_visitors = 2 * std::size_t{max_ranks};
  std::vector<const Socket*> watched{&listener_};
  for (const Socket& visitor : visitors) watched.push_back(&visitor);
  Socket::poll(watched, at_most);

  if (auto visitor = listener_.accept()) visitors.push_back(std::move(*visitor));
  visitors.remove_if([&](Socket& visitor) { return hear(member, visitor); });
  if (visitors.size() > most_visitors) visitors.pop_front();
  return std::ranges::count_if(links_, [](const Socket& link) { return static_cast<bool>(link); }) ==
         position_.size - 1;
}

void Hub::admit_all(Member& member) {
  if (!is_centre() || position_.size == 1) return;
  std::list<Socket> visitors;
  try {
    for (Wait wait(member, {.kind = Awaited::Kind::arrival}); !admit_some(member, visitors, poll_period);)
      wait.examine();
  } catch (const GroupFailure&) {
    // Ranks that are only a little late read the failure on the board, and do not wait for the timeout.
    const auto end = std::chrono::steady_clock::now() + 300ms;
    while (std::chrono::steady_clock::now() < end && !admit_some(member, visitors, poll_period)) {
    }
    throw;
  }
  close_door();
}

void Hub::admit_during(Member& member, const std::function<void()>& action) {
  if (!is_centre() || position_.size == 1) return action();
  std::atomic<bool> over = false;
  std::thread porter = start_thread("peerloom-hub", [&] {
    try {
      for (std::list<Socket> visitors; !over.load() && !admit_some(member, visitors, 2ms);) {
      }
    } catch (...) {
      member.fail(Failure::in_start_up(position_.rank));
    }
  });
  const auto dismiss = [&] {
    over.store(true);
    porter.join();
    close_door();
  };
  try {
    action();
  } catch (...) {
    dismiss();
    throw;
  }
  dismiss();
}

bool Hub::has_hung_up(int peer) const {
  const Socket& link = links_[static_cast<std::size_t>(peer)];
  return link && link.has_hung_up();
}

void Hub::close_door() {
  // The name is free before any rank is through start-up, so the same id can make another group next.
  listener_ = Socket();
  board_ = Descriptor();
}

/// The message is the set of ranks whose descriptors come with it.
void Hub::send(Member& member, int peer, const std::vector<Descriptor>& all, std::uint64_t owners) {
  std::vector<int> descriptors;
  for (int owner = 0; owner < position_.size; ++owner) {
    const Descriptor& descriptor = all[static_cast<std::size_t>(owner)];
    if (!descriptor) owners &= ~set_of(owner);
    if ((owners & set_of(owner)) != 0) descriptors.push_back(descriptor.get());
  }
  // A closed link is waited out too, until the watch says what became of the peer.
  Wait wait(member, {.peer = peer});
  while (links_[static_cast<std::size_t>(peer)].send(bytes_of(owners), descriptors) != Outcome::done) {
    wait.examine();
    std::this_thread::sleep_for(1ms);
  }
}

void Hub::receive(Member& member, int peer, std::vector<Descriptor>& all) {
  const Socket& link = links_[static_cast<std::size_t>(peer)];
  std::uint64_t owners = 0;
  std::vector<Descriptor> descriptors;
  Wait wait(member, {.peer = peer});
  for (Outcome outcome{}; (outcome = link.receive(bytes_of(owners), descriptors)) != Outcome::done;) {
    if (outcome == Outcome::closed) std::this_thread::sleep_for(poll_period);
    Socket::poll(std::array{&link}, poll_period);
    wait.examine();
  }
  auto next = descriptors.begin();
  for (int owner = 0; owner < position_.size && next != descriptors.end(); ++owner) {
    if ((owners & set_of(owner)) != 0) all[static_cast<std::size_t>(owner)] = std::move(*next++);
  }
}

std::vector<Descriptor> Hub::swap(Member& member, const Descriptor& mine) {
  std::vector<Descriptor> all(links_.size());
  all[static_cast<std::size_t>(position_.rank)] = Descriptor(::fcntl(mine.get(), F_DUPFD_CLOEXEC, 0));
  if (!is_centre()) {
    send(member, centre_, all, set_of(position_.rank));
    receive(member, centre_, all);
    return all;
  }
  for (int peer = 0; peer < position_.size; ++peer) {
    if (peer != centre_ && !member.is_remote(peer)) receive(member, peer, all);
  }
  for (int peer = 0; peer < position_.size; ++peer) {
    std::uint64_t strangers = 0;
    for (int owner = 0; owner < position_.size; ++owner) {
      if (member.board().seat(owner).process != member.board().seat(peer).process) strangers |= set_of(owner);
    }
    if (peer != centre_ && !member.is_remote(peer)) send(member, peer, all, strangers);
  }
  return all;
}

}  // namespace peerloom::group
