#pragma once

#include <list>
#include <vector>

#include "group/id.hpp"
#include "group/member.hpp"
#include "group/socket.hpp"

namespace peerloom::group {

class Wait;

/// The sockets of a group's ranks on one host, which carry descriptors and nothing else.
///
/// They form a star round the rank that came first. So no rank waits unseen: each gets the board as soon
/// as it arrives, and is watched from then on.
class Hub {
 public:
  /// Becomes the centre, or is admitted by it.
  Hub(const Id& id, const Position& position, const Settings& settings);

  /// The rank that came first on this host.
  int centre() const { return centre_; }

  /// The centre makes the board, and the others map the centre's.
  Board open_board();
  /// At the centre, returns when every other rank has been admitted. Elsewhere, at once.
  void admit_all(Member& member);
  /// Runs `action`. Meanwhile the centre admits whoever comes, and afterwards nobody.
  void admit_during(Member& member, const std::function<void()>& action);
  /// See `Member::has_hung_up`. Only the centre can tell.
  bool has_hung_up(int peer) const;
  /// See `Member::swap_descriptors`.
  std::vector<Descriptor> swap(Member& member, const Descriptor& mine);

 private:
  struct Hello;

  bool is_centre() const { return centre_ == position_.rank; }
  bool ask_admission(Socket socket, std::chrono::steady_clock::time_point deadline);
  /// Admits whoever comes within one poll. True once all are in.
  bool admit_some(Member& member, std::list<Socket>& visitors, std::chrono::milliseconds at_most);
  void close_door();
  /// False while the visitor has not spoken.
  bool hear(Member& member, Socket& visitor);
  Failure objection(const Hello& hello) const;
  void send(Member& member, int peer, const std::vector<Descriptor>& all, std::uint64_t owners);
  void receive(Member& member, int peer, std::vector<Descriptor>& all);

  Credentials credentials_;
  Position position_;
  /// Stands for the posing setting.
  std::uint64_t pose_ = 0;
  int centre_ = -1;
  Socket listener_;
  /// By rank: all others at the centre, and only the centre elsewhere.
  std::vector<Socket> links_;
  Descriptor board_;
};

}  // namespace peerloom::group
