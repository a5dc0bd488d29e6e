// Halos on the CPU. A face travels in chunks through a few slots at its receiver, or stays in symmetric
// memory for the receiver to fetch. The rank receives in the schedule's order, and meanwhile sends whatever
// has room.

#include "execute/halo.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/arithmetic.hpp"
#include "execute/cpu/strided.hpp"
#include "group/transport/transport.hpp"
#include "group/wait.hpp"

namespace peerloom::execute {
namespace {

using cpu::Strand;
using plan::halo::Label;
using plan::halo::Operation;
using plan::halo::Side;
using plan::halo::Step;

constexpr std::size_t depth = 4;
/// So that what is under way stays in the caches.
constexpr std::size_t near_chunk = 32 << 10;
constexpr std::size_t far_chunk = 2 * group::Wire::longest_fragment;
/// Up to here a copy through the slots is quicker than a fetch, for which the sender has to wait.
constexpr std::size_t longest_staged = 8 << 10;
/// With shorter runs, a fetch would pull much else out of the sender's cache.
constexpr std::size_t shortest_fetched_run = 256;

/// A rank's memory for one link in one call, which the peer writes. The slots follow it.
struct alignas(group::line_pair) Port {
  /// The call's tag, plus how many of this rank's chunks the peer is done with.
  std::atomic<std::uint64_t> freed;
  /// Written only when they change, so that checking them costs no miss of the cache.
  alignas(group::line_pair) std::array<Label::Words, max_halo_tensors> labels;
};

/// The payload follows.
struct alignas(group::line_pair) Slot {
  /// The call's tag, plus how many chunks there have been with this one. Stored last.
  std::atomic<std::uint64_t> filled;
  /// Unless it is null, the receiver is to fetch a whole face of the tensor there. The payload is the `Face`.
  std::byte* tensor;

  std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }
};

class CpuHalo final : public HaloRunner {
 public:
  CpuHalo(group::Member& member, group::SymmetricHeap& heap, const plan::halo::Grid& grid)
      : member_(member), heap_(heap) {
    const auto budget = static_cast<double>(member.settings().staging_bytes.value_or(0)) / 2 / depth;
    for (std::size_t index = 0; index < lanes_.size(); ++index) {
      if (grid.share(index) == 0) continue;
      Lane& lane = lanes_.at(index);
      lane.port = half_bytes_;
      lane.slot_bytes =
          std::clamp(round_down(static_cast<std::size_t>(budget * grid.share(index)), group::line_pair),
                     group::line_pair, member.spans_hosts() ? far_chunk : near_chunk);
      half_bytes_ += sizeof(Port) + depth * (sizeof(Slot) + lane.slot_bytes);
    }
    if (half_bytes_ != 0) region_ = heap.allocate_private(2 * half_bytes_, group::Call::Kind::make_halo);
    if (member.spans_hosts()) outbox_.resize(far_chunk);
  }

  void run(const HaloWork& work, HaloPart part, std::optional<Stream> /*stream*/) override {
    if (part != HaloPart::finish) start(work);
    if (part == HaloPart::start) {
      while (send_some()) {
      }
      return;
    }
    send_some();
    for (const Step& step : work.schedule->steps) finish(step);
    for (Sender& sender : senders()) {
      await(sender.step->out->link.peer, [&] { return is_done(sender); });
    }
  }

  void skip_to_call(std::uint32_t number) override { calls_ = number - 1 + (number - 1 + calls_) % 2; }

 private:
  /// What is fixed for a link.
  struct Lane {
    /// From the start of a half.
    std::size_t port = 0;
    std::size_t slot_bytes = 0;
    /// What the peer's two halves hold.
    std::array<std::array<Label::Words, max_halo_tensors>, 2> labels{};
  };

  /// How far a link has come in sending its faces, whose steps follow each other.
  struct Sender {
    const Step* step = nullptr;
    std::size_t offset = 0;
    std::uint64_t chunks = 0;
    std::uint64_t freed = 0;
    /// The peer reads this rank's tensors until it has freed so many chunks.
    std::uint64_t on_offer = 0;
    bool all_sent = false;
  };

  std::span<Sender> senders() { return std::span(senders_).first(sender_count_); }
  bool is_adjoint() const { return work_->schedule->operation == Operation::adjoint; }
  Strand strand_of(const Side& side) const { return {work_->tensors.at(side.tensor), &side.face}; }
  static backend::cpu::Reducer sum_of(const Side& side) {
    return backend::cpu::reducer(side.label.type, Reduce::sum);
  }

  Port& port_at(int rank, std::size_t link) const {
    return *reinterpret_cast<Port*>(region_->peers[static_cast<std::size_t>(rank)] +
                                    calls_ % 2 * half_bytes_ + lanes_.at(link).port);
  }
  Slot& slot_at(int rank, std::size_t link, std::uint64_t chunk) const {
    auto* const first = reinterpret_cast<std::byte*>(&port_at(rank, link) + 1);
    return *reinterpret_cast<Slot*>(first + chunk % depth * (sizeof(Slot) + lanes_.at(link).slot_bytes));
  }
  std::size_t chunk_bytes(const plan::halo::Link& link) const {
    return std::min(lanes_.at(link.index).slot_bytes, member_.is_remote(link.peer) ? far_chunk : near_chunk);
  }

  /// Where the peer reaches the face's tensor, if it is to fetch the face.
  std::byte* offer_of(const Side& out) const {
    if (out.bytes <= longest_staged || out.face.extents[0] < shortest_fetched_run ||
        member_.is_remote(out.link.peer))
      return nullptr;
    const group::Location location = work_->locate(heap_, out.tensor);
    return location ? std::bit_cast<std::byte*>(location.seen_by(out.link.peer)) : nullptr;
  }

  void start(const HaloWork& work) {
    work_ = &work;
    // As `cpu::tag_of`: 64 bits do not wrap, so nothing is ever cleared.
    tag_ = ++calls_ * 0xd1342543de82ef95;
    sender_count_ = 0;
    for (const Step& step : work.schedule->steps) {
      if (!step.out) continue;
      if (step.out->layers > 1) fold(*step.out);
      if (step.kind == Step::Kind::remote && step.out->label.operand == 0)
        senders_.at(sender_count_++) = {&step};
    }
    if (!work.is_new) return;
    log_paths(member_, *work.schedule, [&](std::size_t position) {
      const Side& out = *work.schedule->steps[position].out;
      if (member_.is_remote(out.link.peer)) return "over the network";
      return offer_of(out) != nullptr ? "with no staging" : "through slots";
    });
  }

  /// Sums a halo's layers into the first.
  void fold(const Side& side) const {
    const Strand first = strand_of(side);
    for (std::size_t layer = 1; layer < side.layers; ++layer)
      cpu::add(first, first.after(layer * side.bytes), side.bytes, sum_of(side));
    cpu::clear(first.after(side.bytes), (side.layers - 1) * side.bytes);
  }

  void deliver(const group::Delivery& delivery) {
    if (!heap_.transport()->put(delivery)) member_.check();
  }

  /// Sends meanwhile. A wait that follows progress starts anew, so only a standstill times out.
  template <class Done>
  void await(int peer, Done&& done) {
    const group::Call call{.kind = group::Call::Kind::halo, .root = static_cast<std::uint16_t>(peer)};
    for (bool over = false; !over;) {
      group::await(member_, {.kind = group::Awaited::Kind::message, .message = &call}, [&] {
        const bool moved = send_some();
        over = done();
        return over || moved;
      });
    }
  }

  // Sending

  bool has_freed(Sender& sender, std::uint64_t chunks) const {
    if (sender.freed >= chunks) return true;
    // Pairs with the store in `free_slot`. An earlier call's word gives no such small number.
    const std::uint64_t freed =
        port_at(member_.rank(), sender.step->out->link.index).freed.load(std::memory_order_acquire) - tag_;
    if (freed <= sender.chunks) sender.freed = freed;
    return sender.freed >= chunks;
  }

  bool is_done(Sender& sender) const { return sender.all_sent && has_freed(sender, sender.on_offer); }

  /// A chunk on each link that has room for one. Returns whether there was any.
  bool send_some() {
    bool moved = false;
    for (Sender& sender : senders()) {
      if (sender.all_sent || (sender.chunks >= depth && !has_freed(sender, sender.chunks + 1 - depth)))
        continue;
      send(sender);
      moved = true;
    }
    return moved;
  }

  void send_label(const Side& out) {
    const Label::Words words = out.label.words();
    Label::Words& held = lanes_.at(out.link.index).labels.at(calls_ % 2).at(out.label.operand);
    if (held == words) return;
    held = words;
    Label::Words* const place = &port_at(out.link.peer, out.link.peers_index).labels.at(out.label.operand);
    if (member_.is_remote(out.link.peer)) return deliver({place, std::as_bytes(std::span(words))});
    *place = words;
  }

  void send(Sender& sender) {
    const Side& out = *sender.step->out;
    if (sender.offset == 0) send_label(out);
    Slot& slot = slot_at(out.link.peer, out.link.peers_index, sender.chunks++);
    const Strand from = strand_of(out).after(sender.offset);
    std::byte* const offer = sender.offset == 0 ? offer_of(out) : nullptr;
    const std::size_t bytes =
        offer != nullptr ? out.bytes : std::min(out.bytes - sender.offset, chunk_bytes(out.link));
    if (member_.is_remote(out.link.peer)) {
      const std::byte* const together = bytes == 0 ? nullptr : from.together(bytes);
      if (together == nullptr) cpu::copy({outbox_.data()}, from, bytes);
      deliver({slot.payload(),
               {together != nullptr ? together : outbox_.data(), bytes},
               std::array{group::FarUpdate{&slot.filled, tag_ + sender.chunks}}});
    } else {
      if (offer != nullptr) {
        std::memcpy(slot.payload(), &out.face, sizeof out.face);
        sender.on_offer = sender.chunks;
      } else {
        cpu::copy({slot.payload()}, from, bytes);
      }
      slot.tensor = offer;
      slot.filled.store(tag_ + sender.chunks,
                        std::memory_order_release);  // Pairs with the load in `receive`.
      member_.nudge(out.link.peer);
    }
    if (is_adjoint() && offer == nullptr) cpu::clear(from, bytes);
    sender.offset += bytes;
    if (sender.offset != out.bytes) return;
    sender.offset = 0;
    sender.all_sent = out.label.operand + 1 == out.label.operands;
    if (!sender.all_sent) ++sender.step;
  }

  // Receiving

  void finish(const Step& step) {
    if (!step.in) return;
    const Side& in = *step.in;
    if (step.kind == Step::Kind::clear) return cpu::clear(strand_of(in), in.bytes);
    if (step.kind == Step::Kind::local) return take(in, 0, strand_of(*step.out), in.bytes);
    if (in.label.operand == 0) {
      received_ = 0;
      due_ = member_.is_remote(in.link.peer) ? count_chunks({&step, in.label.operands}) : 0;
    }
    std::size_t offset = 0;
    do {
      offset += receive(in, offset);
    } while (offset != in.bytes);
  }

  std::uint64_t count_chunks(std::span<const Step> steps) const {
    std::uint64_t chunks = 0;
    for (const Step& step : steps)
      chunks += std::max<std::size_t>(divide_up(step.in->bytes, chunk_bytes(step.in->link)), 1);
    return chunks;
  }

  void take(const Side& in, std::size_t offset, Strand from, std::size_t bytes) const {
    const Strand to = strand_of(in).after(offset);
    if (!is_adjoint()) return cpu::copy(to, from, bytes);
    cpu::add(to, from, bytes, sum_of(in));
    if (from.face != nullptr) cpu::clear(from, bytes);
  }

  void check_label(const Side& in) {
    const Label::Words& words = port_at(member_.rank(), in.link.index).labels.at(in.label.operand);
    if (words[0] == in.label.signature) return;
    member_.fail_and_raise(
        {group::Failure::Kind::mismatch,
         describe_mismatch(member_.rank(), in.label, in.link.peer, std::bit_cast<Label>(words))});
  }

  /// Takes the next chunk, and returns its length.
  std::size_t receive(const Side& in, std::size_t offset) {
    Slot& slot = slot_at(member_.rank(), in.link.index, received_++);
    await(in.link.peer, [&] { return slot.filled.load(std::memory_order_acquire) == tag_ + received_; });
    if (offset == 0) check_label(in);
    std::size_t bytes = in.bytes;
    if (slot.tensor != nullptr) {
      plan::halo::Face face;
      std::memcpy(&face, slot.payload(), sizeof face);
      take(in, 0, {slot.tensor, &face}, bytes);
    } else {
      bytes = std::min(in.bytes - offset, chunk_bytes(in.link));
      take(in, offset, {slot.payload()}, bytes);
    }
    free_slot(in.link);
    return bytes;
  }

  void free_slot(const plan::halo::Link& link) {
    std::atomic<std::uint64_t>* const freed = &port_at(link.peer, link.peers_index).freed;
    if (!member_.is_remote(link.peer)) {
      freed->store(tag_ + received_, std::memory_order_release);
      member_.nudge(link.peer);
    } else if (received_ + depth <= due_) {
      // A credit costs the network as much as a short message does, so only one that is awaited is sent.
      deliver({.updates = std::array{group::FarUpdate{freed, tag_ + received_}}});
    }
  }

  group::Member& member_;
  group::SymmetricHeap& heap_;
  std::array<Lane, plan::halo::most_links> lanes_{};
  std::size_t half_bytes_ = 0;
  std::shared_ptr<const group::Region> region_;
  /// Where a strided chunk is packed for another host.
  std::vector<std::byte> outbox_;
  std::uint64_t calls_ = 0;

  // Of the current call
  const HaloWork* work_ = nullptr;
  std::uint64_t tag_ = 0;
  std::array<Sender, plan::halo::most_links> senders_{};
  std::size_t sender_count_ = 0;
  /// Of the link that is being received: its chunks so far, and from another host all that will come.
  std::uint64_t received_ = 0;
  std::uint64_t due_ = 0;
};

static_assert(sizeof(plan::halo::Face) <= group::line_pair, "the shortest slot holds one");

}  // namespace

std::unique_ptr<HaloRunner> make_cpu_halo(group::Member& member, group::SymmetricHeap& heap,
                                          const plan::halo::Grid& grid) {
  return std::make_unique<CpuHalo>(member, heap, grid);
}

}  // namespace peerloom::execute
