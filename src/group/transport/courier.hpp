#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "group/member.hpp"
#include "group/transport/exposures.hpp"
#include "group/transport/landing.hpp"
#include "group/transport/wire.hpp"

namespace peerloom::group {

/// An update of a word on another host.
struct FarUpdate {
  void* word = nullptr;
  std::uint64_t value = 0;
  Signal op = Signal::set;
};

/// Data for another host, and the words that then tell of it. All go to one rank.
struct Delivery {
  void* to = nullptr;
  std::span<const std::byte> data{};
  /// Two at most.
  std::span<const FarUpdate> updates{};
  /// Wait until it has landed. Otherwise it lands before whatever is sent to that rank later.
  bool confirmed = false;
  /// The data is the host's, and not the device's.
  bool from_host = false;
};

/// Puts and gets as messages on a wire, and the serving of peers' own. One thread may use it at a time.
///
/// What waits serves the peers meanwhile, and returns false once the group has failed.
class Courier {
 public:
  Courier(Member& member, Space space, bool always_rma);
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  ~Courier();

  Wire& wire() { return *wire_; }
  Exposures& exposures() { return exposures_; }
  void set_landing(std::unique_ptr<Landing> landing) { landing_ = std::move(landing); }

  void connect(int peer, std::string_view address);
  /// A first round trip to each peer, so that a network that does not work is found at once.
  bool greet();
  /// Empty unless RMA is of use, and can reach this memory.
  Wire::Registration enrol(std::span<std::byte> memory);
  /// Notes where RMA reaches a region of a peer's, or that it does not.
  void learn(Far region, std::string_view key, std::uint64_t address);
  /// Tells its owner that this rank is done with a region.
  void release(Far region);

  bool put(const Delivery& delivery);
  bool get(std::span<std::byte> to, const void* from);
  /// Returns when all that was sent has landed, or has nobody left to land at.
  bool flush();
  /// Takes what has come, and answers it. Returns whether there was anything.
  bool serve();

  /// Fails the group if a connection has been broken for a while, and the peer has neither left nor died.
  void look_for_faults();
  /// Says goodbye, and goes on without the member.
  void leave();
  /// The ranks on other hosts that may still ask something of this one, a bit each.
  std::uint64_t remaining() const;
  /// A transfer was given up half done, so the wire must not run again.
  bool stuck() const { return stuck_; }

 private:
  using Clock = std::chrono::steady_clock;

  enum class Kind : std::uint8_t { put, receipt, get, reply, release, goodbye };

  struct Header {
    std::uint64_t cookie = 0;
    /// Counts the messages of one sender to one receiver.
    std::uint32_t number = 0;
    std::uint8_t sender = 0;
    Kind kind = Kind::put;
    bool confirmed = false;
    std::uint8_t updates = 0;
    void* address = nullptr;
    /// Of a get.
    std::uint64_t bytes = 0;
    std::array<FarUpdate, 2> update{};
  };

  struct Reach {
    std::shared_ptr<void> key;
    std::uint64_t address = 0;
  };

  struct Peer {
    bool remote = false;
    /// A message has come from it.
    bool heard = false;
    bool gone = false;
    bool rma = false;
    /// Something was sent after the last receipt was asked for.
    bool unconfirmed = true;
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
    int receipts_due = 0;
    Clock::time_point broken_since{};
    /// Messages that overtook others, by number.
    std::map<std::uint32_t, std::pair<Header, std::vector<std::byte>>> early{};
    /// By the key of a region.
    std::map<std::uint32_t, Reach> reach{};
  };

  Peer& peer(int rank) { return peers_[static_cast<std::size_t>(rank)]; }
  std::optional<Wire::Remote> by_rma(Far place, std::size_t bytes);

  bool send(int to, Header header, Wire::Bytes data = {}, bool cuda = false);
  /// Sends the data in fragments. The last has the header's updates, and its wish for a receipt.
  bool send_long(int to, const Header& header, Wire::Bytes data, bool from_host);
  bool finish_transfer(int with);
  template <class Done>
  bool await(int from, Done&& done);
  bool goes_on(int with, Clock::time_point& since, unsigned spins);
  void fail(const Failure& failure);
  /// What to add to an error about a peer that the wire has never reached.
  std::string_view advice_on(int rank);

  void receive(Wire::Bytes header_bytes, Wire::Bytes data) noexcept;
  void apply(const Header& header, Wire::Bytes data);
  std::byte* locate(const Header& header, const void* address, std::size_t bytes) const;
  bool answer();

  /// Null once the rank has left.
  Member* member_;
  int rank_;
  std::uint64_t cookie_;
  std::chrono::nanoseconds timeout_;
  bool always_rma_;
  bool stuck_ = false;
  std::unique_ptr<Landing> landing_;
  std::unique_ptr<Wire> wire_;
  bool cuda_;
  /// The wire can use the device's memory as it is.
  bool direct_;
  std::vector<Peer> peers_;
  Exposures exposures_;
  /// What has been asked of this rank. It cannot be answered from within the wire's progress.
  std::deque<Header> questions_;
  /// What the get under way still lacks.
  std::span<std::byte> fetching_;
  /// The header of the send under way.
  Header outgoing_;
};

}  // namespace peerloom::group
