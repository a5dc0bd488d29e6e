#include "group/transport/courier.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/arithmetic.hpp"
#include "base/library.hpp"
#include "group/diagnosis.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;

/// A shorter put is quicker as one message with its signal than as RMA, a flush and then the signal.
constexpr std::size_t shortest_rma = 8 << 10;

std::unique_ptr<Wire> open_wire(const Wire::Setup& setup) {
  static OpenWire* const open = [] {
    // Otherwise loading UCX would take over the program's SIGHUP, and its handlers of crashes.
    default_variable("UCX_DEBUG_SIGNO", "0");
    default_variable("UCX_ERROR_SIGNALS", "");
    const Library plugin = Library::plug_in(
        "the UCX plug-in for jobs across hosts", "libpeerloom_ucx.so",
        "install UCX with its headers (libucx-dev), and build Peerloom again", "install UCX 1.13 or later");
    return reinterpret_cast<OpenWire*>(plugin.find(open_wire_symbol));
  }();
  std::string error;
  std::unique_ptr<Wire> wire(open(PEERLOOM_VERSION, setup, error));
  if (!wire) throw Unavailable(error);
  return wire;
}

}  // namespace

Courier::Courier(Member& member, Space space, bool always_rma)
    : member_(&member),
      rank_(member.rank()),
      cookie_(member.cookie()),
      timeout_(member.settings().timeout),
      always_rma_(always_rma),
      landing_(make_host_landing()),
      wire_(open_wire({member.size(), !member.settings().pose_hosts.empty(),
                       [this](Wire::Bytes header, Wire::Bytes data) { receive(header, data); }})),
      cuda_(space == Space::cuda),
      direct_(space == Space::host || (cuda_ && wire_->takes_cuda_memory())),
      peers_(static_cast<std::size_t>(member.size())) {}

// After a failure no release or goodbye has settled the landing, whose copies need the regions still.
Courier::~Courier() {
  stuck_ = true;
  landing_.reset();
}

void Courier::connect(int rank, std::string_view address) {
  try {
    wire_->connect(rank, address);
  } catch (const std::exception& error) {
    throw Unavailable(fmt::format("{}{}", error.what(), advice_on(rank)));
  }
  peer(rank).remote = true;
  peer(rank).rma = always_rma_ || wire_->has_native_rma(rank);
}

bool Courier::greet() {
  flush();
  // A flush passes over a connection that has failed.
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if (peer(rank).remote && !await(rank, [&] { return peer(rank).heard; })) return false;
  }
  return !stuck_;
}

std::string_view Courier::advice_on(int rank) {
  if (peer(rank).heard) return {};
  return "; UCX chooses a network interface and ports by itself, so set UCX_NET_DEVICES to an interface that "
         "joins the hosts, and check UCX_TLS and any firewall";
}

Wire::Registration Courier::enrol(std::span<std::byte> memory) {
  // What a network card writes to a GPU is not ordered for a kernel that is already running.
  if (!direct_ || cuda_ || memory.empty() || std::ranges::none_of(peers_, &Peer::rma)) return {};
  return wire_->enrol(memory.data(), memory.size(), cuda_);
}

void Courier::learn(Far region, std::string_view key, std::uint64_t address) {
  Peer& owner = peer(region.owner);
  owner.reach.erase(region.key);
  if (!owner.rma || key.empty()) return;
  if (auto unpacked = wire_->unpack(region.owner, key))
    owner.reach[region.key] = {std::move(unpacked), address};
}

void Courier::release(Far region) {
  if (region.owner == rank_) return exposures_.release(region.key, rank_);
  peer(region.owner).reach.erase(region.key);
  if (member_ != nullptr) send(region.owner, {.kind = Kind::release, .address = region.pointer()});
}

std::optional<Wire::Remote> Courier::by_rma(Far place, std::size_t bytes) {
  if (bytes < shortest_rma || !direct_) return std::nullopt;
  const auto& reach = peer(place.owner).reach;
  const auto found = reach.find(place.key);
  if (found == reach.end()) return std::nullopt;
  return Wire::Remote{found->second.key.get(), found->second.address + place.offset};
}

// Waiting

void Courier::fail(const Failure& failure) {
  stuck_ = true;
  if (member_ != nullptr) member_->fail(failure);
}

bool Courier::goes_on(int with, Clock::time_point& since, unsigned spins) {
  if (member_ != nullptr && member_->crowded()) ::sched_yield();
  if (spins % 256 != 0) return !stuck_;
  const Clock::time_point now = Clock::now();
  if (since == Clock::time_point()) since = now;
  if (now - since > 2ms) {
    std::this_thread::sleep_for(std::min<Clock::duration>((now - since) / 16, 10ms));
  } else {
    ::sched_yield();
  }
  look_for_faults();
  if (member_ != nullptr && member_->board().failed()) stuck_ = true;
  if (member_ != nullptr) timeout_ = member_->timeout();
  if (now - since >= timeout_) {
    fail({Failure::Kind::timeout,
          fmt::format("timed out: rank {} waited {:g} s for rank {} to answer over the network "
                      "(PEERLOOM_TIMEOUT sets the limit){}",
                      rank_, std::chrono::duration<double>(timeout_).count(), with, advice_on(with)),
          set_of(with)});
  }
  return !stuck_;
}

bool Courier::finish_transfer(int with) {
  Clock::time_point since;
  for (unsigned spins = 1; wire_->busy(); ++spins) {
    if (!wire_->progress() && !goes_on(with, since, spins)) return false;
  }
  return !stuck_;
}

template <class Done>
bool Courier::await(int from, Done&& done) {
  Clock::time_point since;
  for (unsigned spins = 1; !done(); ++spins) {
    if (serve()) continue;
    if (wire_->fault(from) != nullptr && member_->board().seat(from).presence.load() == Presence::left)
      fail(left_early(*member_, "a put or a get", from));
    if (!goes_on(from, since, spins)) return false;
  }
  return !stuck_;
}

void Courier::look_for_faults() {
  for (int rank = 0; member_ != nullptr && rank < member_->size(); ++rank) {
    const char* const fault = peer(rank).remote ? wire_->fault(rank) : nullptr;
    if (fault == nullptr || member_->board().seat(rank).presence.load() == Presence::left) continue;
    // The group's own links tell better why, if the peer has died or is leaving.
    Clock::time_point& since = peer(rank).broken_since;
    if (since == Clock::time_point()) since = Clock::now();
    if (Clock::now() - since < 2s || peer(rank).gone) continue;
    fail({Failure::Kind::peer_lost,
          fmt::format("the connection from rank {} to rank {} {} (UCX: {}){}", rank_, rank,
                      peer(rank).heard ? "broke" : "cannot be made", fault, advice_on(rank)),
          set_of(rank)});
  }
}

// Sending

bool Courier::send(int to, Header header, Wire::Bytes data, bool cuda) {
  if (stuck_) return false;
  Peer& receiver = peer(to);
  header.cookie = cookie_;
  header.number = receiver.sent++;
  header.sender = static_cast<std::uint8_t>(rank_);
  receiver.unconfirmed = !header.confirmed;
  receiver.receipts_due += header.confirmed ? 1 : 0;
  outgoing_ = header;
  wire_->send(to, std::as_bytes(std::span(&outgoing_, 1)), data, cuda);
  return finish_transfer(to);
}

bool Courier::send_long(int to, const Header& header, Wire::Bytes data, bool from_host) {
  auto* address = static_cast<std::byte*>(header.address);
  // Equal fragments, so that the last is not a sliver.
  const std::size_t fragment = round_up(
      divide_up(data.size(), std::max<std::size_t>(divide_up(data.size(), Wire::longest_fragment), 1)), 64);
  Wire::Bytes ready;
  while (true) {
    if (ready.empty() && !data.empty()) ready = from_host || direct_ ? data : landing_->read(data);
    const std::size_t bytes = std::min(ready.size(), fragment);
    const bool last = bytes == data.size();
    Header part = last ? header : Header{.kind = header.kind};
    part.address = address;
    if (!send(to, part, ready.first(bytes), cuda_ && direct_ && !from_host && bytes != 0)) return false;
    if (last) return true;
    address += bytes;
    ready = ready.subspan(bytes);
    data = data.subspan(bytes);
  }
}

bool Courier::put(const Delivery& delivery) {
  const Far place = Far::of(delivery.data.empty() ? delivery.updates.front().word : delivery.to);
  Header header{.confirmed = delivery.confirmed,
                .updates = static_cast<std::uint8_t>(delivery.updates.size()),
                .address = delivery.to};
  std::ranges::copy(delivery.updates, header.update.begin());
  Wire::Bytes data = delivery.data;
  if (const auto remote = by_rma(place, data.size()); remote && !stuck_) {
    wire_->put(place.owner, *remote, std::exchange(data, {}), cuda_ && !delivery.from_host);
    if (!finish_transfer(place.owner)) return false;
  }
  return send_long(place.owner, header, data, delivery.from_host) &&
         await(place.owner, [&] { return !delivery.confirmed || peer(place.owner).receipts_due == 0; });
}

bool Courier::get(std::span<std::byte> to, const void* from) {
  const Far place = Far::of(from);
  if (const auto remote = by_rma(place, to.size()); remote && !stuck_) {
    wire_->get(place.owner, to, *remote, cuda_);
    // A get that broke has brought nothing, and the wait then ends in the failure that says why.
    return finish_transfer(place.owner) &&
           await(place.owner, [&] { return wire_->fault(place.owner) == nullptr; });
  }
  fetching_ = to;
  bool going = send(place.owner, {.kind = Kind::get, .address = const_cast<void*>(from), .bytes = to.size()});
  while (going && !fetching_.empty())
    going = await(place.owner, [&, lacking = fetching_.size()] { return fetching_.size() != lacking; });
  fetching_ = {};
  landing_->settle();
  return going;
}

bool Courier::flush() {
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if (peer(rank).remote && peer(rank).unconfirmed && !peer(rank).gone) send(rank, {.confirmed = true});
  }
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    const auto done = [&] {
      return peer(rank).receipts_due == 0 || peer(rank).gone || wire_->fault(rank) != nullptr;
    };
    if (peer(rank).remote && !await(rank, done)) return false;
  }
  return !stuck_;
}

void Courier::leave() {
  if (member_->board().failed()) stuck_ = true;
  flush();
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if (peer(rank).remote) send(rank, {.kind = Kind::goodbye});
  }
  member_ = nullptr;
}

std::uint64_t Courier::remaining() const {
  std::uint64_t ranks = 0;
  for (std::size_t rank = 0; rank < peers_.size() && !stuck_; ++rank) {
    if (peers_[rank].remote && !peers_[rank].gone && wire_->fault(static_cast<int>(rank)) == nullptr)
      ranks |= std::uint64_t{1} << rank;
  }
  return ranks;
}

// Serving

bool Courier::serve() {
  if (stuck_) return false;
  const bool moved = wire_->progress();
  try {
    return answer() || moved;
  } catch (const std::exception& error) {
    fail({Failure::Kind::device, fmt::format("rank {}: {}", rank_, error.what())});
    return false;
  }
}

void Courier::receive(Wire::Bytes header_bytes, Wire::Bytes data) noexcept {
  Header header;
  if (header_bytes.size() != sizeof header || stuck_) return;
  std::memcpy(&header, header_bytes.data(), sizeof header);
  // UCX lets anyone connect, so this is what keeps a stranger out.
  if (header.cookie != cookie_ || header.sender >= peers_.size() || header.updates > header.update.size())
    return;
  try {
    Peer& sender = peer(header.sender);
    sender.heard = true;
    // UCX does not promise that messages keep their order.
    if (header.number != sender.received) {
      sender.early[header.number] = {header, {data.begin(), data.end()}};
      return;
    }
    apply(header, data);
    while (const auto next = sender.early.extract(++sender.received))
      apply(next.mapped().first, next.mapped().second);
    if (member_ != nullptr) member_->nudge(rank_);
  } catch (const std::exception& error) {
    fail({Failure::Kind::device, fmt::format("rank {}: {}", rank_, error.what())});
  }
}

std::byte* Courier::locate(const Header& header, const void* address, std::size_t bytes) const {
  std::byte* const found = exposures_.find(Far::of(address), bytes);
  if (found == nullptr)
    throw Error(fmt::format("rank {} has reached for memory outside every window", header.sender));
  return found;
}

void Courier::apply(const Header& header, Wire::Bytes data) {
  switch (header.kind) {
    case Kind::put:
      if (!data.empty()) landing_->write(locate(header, header.address, data.size()), data);
      for (const FarUpdate& update : std::span(header.update).first(header.updates)) {
        std::byte* const word = locate(header, update.word, sizeof update.value);
        landing_->update(reinterpret_cast<std::uint64_t*>(word), update.op, update.value);
      }
      if (header.confirmed) questions_.push_back(header);
      break;
    case Kind::receipt: --peer(header.sender).receipts_due; break;
    case Kind::get:
      locate(header, header.address, header.bytes);
      questions_.push_back(header);
      break;
    case Kind::reply:
      if (data.empty() || data.size() > fetching_.size()) break;
      landing_->write(fetching_.data(), data);
      fetching_ = fetching_.subspan(data.size());
      break;
    case Kind::release:
      landing_->settle();
      exposures_.release(Far::of(header.address).key, header.sender);
      break;
    case Kind::goodbye:
      landing_->settle();
      peer(header.sender).gone = true;
      exposures_.release_all(header.sender);
      break;
  }
}

bool Courier::answer() {
  const bool any = !questions_.empty();
  // The asker waits for the answer, so it still holds what it asks about, unless it has given up.
  for (; !questions_.empty() && !stuck_; questions_.pop_front()) {
    const Header question = questions_.front();
    landing_->settle();
    if (question.kind == Kind::put) {
      send(question.sender, {.kind = Kind::receipt});
    } else if (const std::byte* from = exposures_.find(Far::of(question.address), question.bytes)) {
      send_long(question.sender, {.kind = Kind::reply, .address = question.address}, {from, question.bytes},
                false);
    }
  }
  return any;
}

}  // namespace peerloom::group
