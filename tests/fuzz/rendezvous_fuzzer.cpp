// Sends the bytes over loopback to each reader of TCP messages, which this program has opened itself. A
// stranger is never let in. What a peer with the key sends leads at worst to an `Error`.

#include <sys/socket.h>

#include <cstdlib>
#include <future>
#include <memory>

#include "fuzzer.hpp"
#include "group/hosts/links.hpp"
#include "group/hosts/star.hpp"
#include "group/member.hpp"
#include "group/survey.hpp"
#include "peerloom/error.hpp"

namespace {

using namespace peerloom;
using namespace peerloom::group;
using namespace std::chrono_literals;

constexpr Key key{{1, 2, 3, 4}};
/// Loopback delivers at once, and a reader takes a frame or more in each turn.
constexpr int turns = 6;

/// The fuzzer's end of a connection.
class Speaker {
 public:
  explicit Speaker(Connection connection)
      : connection_(std::move(connection)), fd_(connection_.interest().fd) {
    const ::linger at_once{1, 0};  // Or closed connections would use up the ports.
    ::setsockopt(fd_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  }

  void say_and_stop(std::string_view bytes) const {
    ::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    ::shutdown(fd_, SHUT_WR);
  }

 private:
  Connection connection_;
  int fd_;
};

/// Bytes with a sound head for each frame: the input has a byte for its kind, and two for its length.
std::string framed(std::string_view input) {
  std::string frames;
  std::uint16_t length = 0;
  for (std::uint8_t kind = 0; take(input, kind) && take(input, length);) {
    const std::string_view body = input.substr(0, length);
    frames.append(bytes_in(static_cast<std::uint32_t>(Frame::Kind::challenge) + kind % 16U));
    frames.append(bytes_in(static_cast<std::uint32_t>(body.size()))).append(body);
    input.remove_prefix(body.size());
  }
  return frames;
}

Connection accept_from(const Listener& listener) {
  for (;;) {
    if (std::optional<Connection> connection = listener.accept()) return std::move(*connection);
  }
}

void stranger_at_a_door(std::string_view bytes) {
  Listener listener(Address::loopback(), 0);
  const Speaker stranger(Connection::dial({Address::loopback(), listener.port()}));
  Door door(std::move(listener), key, 0);
  stranger.say_and_stop(bytes);
  for (int turn = 0; turn < turns; ++turn) {
    if (!door.advance().empty()) std::abort();
  }
}

void stranger_as_a_door(std::string_view bytes) {
  const Listener listener(Address::loopback(), 0);
  Caller caller({{Address::loopback(), listener.port()}}, key, {1, 0, 2});
  caller.advance();
  const Speaker stranger(accept_from(listener));
  stranger.say_and_stop(bytes);
  for (int turn = 0; turn < turns; ++turn) {
    if (caller.advance()) std::abort();
  }
  caller.describe();
}

void peer_in_start_up(std::string_view bytes) {
  Introduction introduction{1, 0, 3};
  if (std::int8_t from = 0; take(bytes, from)) introduction.from = from / 32;
  const std::vector<Endpoint> place{{Address::loopback(), free_port()}};
  Star centre({"rank", 0, 3, key, 0s}, place, true);
  Caller caller(place, key, introduction);
  std::optional<Connection> connection;
  while (!(connection = caller.advance())) centre.check();
  const Speaker peer(std::move(*connection));
  peer.say_and_stop(framed(bytes));
  try {
    centre.all_gather("mine", {});
  } catch (const Error&) {
    return;
  }
}

void peer_in_a_group(std::string_view bytes) {
  const Settings settings = resolve({});
  const Id id = Id::create();
  const auto join = [&](int rank) { return std::make_unique<Member>(id, Position{rank, 2}, settings); };
  auto other = std::async(std::launch::async, join, 1);
  const std::unique_ptr<Member> member = join(0);
  other.get().reset();  // The link now writes to its seat.

  const Listener listener(Address::loopback(), 0);
  const Speaker peer(Connection::dial({Address::loopback(), listener.port()}));
  Links links(*member);
  peer.say_and_stop(bytes);
  links.add(1, accept_from(listener));
  const Seat& mirror = member->board().seat(1);
  while (mirror.presence.load() == Presence::present) std::this_thread::yield();
  links.leave();

  survey(*member, set_of(1), 0, sizeof(Failure));
  const Call theirs = mirror.log.find(mirror.log.latest()).value_or(Call{});
  describe_mismatch(0, mirror.contributions[0].call, 1, theirs);
  try {
    member->check();
  } catch (const Error&) {
    return;
  }
}

}  // namespace

void try_input(std::string_view input) {
  std::uint8_t choice = 0;
  if (!take(input, choice)) return;
  const std::string bytes = choice / 4 % 2 == 0 ? framed(input) : std::string(input);
  switch (choice % 4) {
    case 0: stranger_at_a_door(bytes); break;
    case 1: stranger_as_a_door(bytes); break;
    case 2: peer_in_start_up(input); break;
    default: peer_in_a_group(bytes);
  }
}
