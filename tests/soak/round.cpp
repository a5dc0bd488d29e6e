#include "soak/round.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "api/internals.hpp"
#include "base/collective.hpp"
#include "base/names.hpp"
#include "tune/arithmetic.hpp"

namespace peerloom::soak {
namespace {

constexpr std::byte filler{0xa5};
constexpr std::size_t most_call_bytes = 4 << 20;
/// No ordinary call has more.
constexpr std::size_t short_call_bytes = 128 << 10;

HaloAxis axis_for(const Group& group, std::uint64_t seed) {
  Dice dice(seed);
  return {static_cast<int>(dice.below(2)), group.size(), 1 + static_cast<std::int64_t>(dice.below(2)),
          static_cast<std::int64_t>(dice.below(3)), dice.one_in(2) ? Boundary::periodic : Boundary::zero};
}

}  // namespace

Team::Team(Group& members, std::uint64_t seed)
    : group(members),
      plain(group.device().allocate(bytes)),
      symmetric(group.allocate_bytes(bytes)),
      axis(axis_for(group, seed)),
      halo(group, {axis}) {}

class Rounds::Round {
 public:
  Round(Rounds& rounds, Team& team, std::uint64_t seed)
      : rounds_(rounds), team_(team), group_(team.group), dice_(seed), own_dice_(seed + 1 + rank_) {}

  void run() {
    for (int i = 0; i < calls; ++i) draw();
    for (const bool kind : {false, true}) {
      used_[kind] += 8;
      for (auto* picture : {&rounds_.before_[kind], &rounds_.after_[kind]})
        std::fill_n(picture->data() + used_[kind] - 8, 8, filler);
      group_.copy(bytes_at(on_device(kind), kind), bytes_at(rounds_.before_[kind].data(), kind));
    }
    for (const Call& call : calls_) {
      if (own_dice_.one_in(100)) std::this_thread::yield();
      if (own_dice_.one_in(5'000))
        std::this_thread::sleep_for(std::chrono::microseconds(own_dice_.below(3'000)));
      call.make();
    }
    group_.synchronize();
    for (const bool kind : {false, true}) check(kind);
  }

 private:
  /// A stretch of one kind of memory.
  struct Place {
    View view;
    std::byte* before;
    std::byte* after;
  };
  struct Call {
    std::string_view name;
    DataType type;
    std::size_t count;
    std::array<std::size_t, 2> end;
    std::function<void()> make;
  };

  std::byte* on_device(bool symmetric) const {
    return static_cast<std::byte*>(symmetric ? team_.symmetric.local() : team_.plain.data());
  }
  View bytes_at(std::byte* start, bool kind) const { return {start, used_[kind], DataType::uint8}; }
  std::size_t bytes(std::size_t count) const { return count * size_of(type_); }

  void check(bool kind) {
    std::byte* const found = rounds_.before_[kind].data();
    const std::byte* const due = rounds_.after_[kind].data();
    group_.copy(bytes_at(found, kind), bytes_at(on_device(kind), kind));
    if (std::memcmp(found, due, used_[kind]) == 0) return;
    const auto at = static_cast<std::size_t>(std::mismatch(found, found + used_[kind], due).first - found);
    const auto call =
        std::find_if(calls_.begin(), calls_.end() - 1, [&](const Call& one) { return at < one.end[kind]; });
    throw Error(fmt::format(
        "call {}, {} of {} {} among {} ranks, left {:#04x} for {:#04x} at byte {} of {} memory",
        call - calls_.begin(), call->name, call->count, name_of(call->type), ranks_,
        std::to_integer<int>(found[at]), std::to_integer<int>(due[at]), at, kind ? "symmetric" : "plain"));
  }

  /// It follows a gap of any alignment, and holds the filler.
  Place take(std::size_t count) {
    const std::size_t start = round_up(used_[symmetric_], 16) + bytes(dice_.one_in(2) ? 0 : dice_.below(16));
    const std::size_t first = std::exchange(used_[symmetric_], start + bytes(count));
    for (auto* picture : {&rounds_.before_[symmetric_], &rounds_.after_[symmetric_]})
      std::fill(picture->data() + first, picture->data() + used_[symmetric_], filler);
    return {{on_device(symmetric_) + start, count, type_},
            rounds_.before_[symmetric_].data() + start,
            rounds_.after_[symmetric_].data() + start};
  }

  const std::byte* input_of(std::size_t rank, std::size_t first = 0) const {
    return rounds_.noise_.data() + scramble(data_seed_ + rank) % (1 << 16) * 8 + bytes(first);
  }

  Place take_input(std::size_t count) {
    const Place place = take(count);
    std::memcpy(place.before, input_of(rank_), bytes(count));
    std::memcpy(place.after, input_of(rank_), bytes(count));
    return place;
  }

  void expect(const Place& place, std::size_t at, std::size_t rank, std::size_t first,
              std::size_t count) const {
    std::memcpy(place.after + bytes(at), input_of(rank, first), bytes(count));
  }

  void add(std::string_view name, std::size_t count, std::function<void()> make) {
    calls_.push_back({name, type_, count, used_, std::move(make)});
  }

  /// Of one rank's block. Most are short, so that there can be many calls.
  std::size_t draw_count() {
    const bool has_room =
        std::max(used_[0], used_[1]) + 2 * (most_call_bytes + calls * short_call_bytes / 2) < Team::bytes;
    const std::size_t most = has_room && dice_.one_in(1'000) ? most_call_bytes
                             : dice_.one_in(30)              ? short_call_bytes / 2
                                                             : 2'048;
    return dice_.below(1 + (most >> dice_.below(10))) / bytes(ranks_);
  }

  void draw() {
    using enum DataType;
    // Across hosts the order of a sum is not fixed.
    const bool exact = Internals::engine(group_).member().spans_hosts();
    type_ = exact             ? dice_.among(std::array{int32, uint8})
            : rounds_.frugal_ ? dice_.among(std::array{float32, bfloat16, uint8})
                              : dice_.among(values_of<DataType>());
    op_ = !rounds_.frugal_ ? dice_.among(values_of<Reduce>()) : type_ == uint8 ? Reduce::max : Reduce::sum;
    symmetric_ = dice_.one_in(2);
    stream_ = dice_.one_in(10) ? std::nullopt : std::optional(group_.stream());
    data_seed_ = dice_.next();
    const std::size_t count = draw_count();
    switch (dice_.below(16)) {
      case 0: return add("barrier", 0, [&group = group_, stream = stream_] { group.barrier(stream); });
      case 1: return draw_messages(count);
      case 2: return draw_uneven(count);
      case 3:
      case 4: return draw_halo(count);
      case 5:
      case 6: return draw_collective(Collective::all_reduce, count * ranks_);
      default: return draw_collective(dice_.among(values_of<Collective>()), count);
    }
  }

  void draw_collective(Collective collective, std::size_t count) {
    using enum Collective;
    const std::size_t root = rounds_.frugal_ ? ranks_ / 2 : dice_.below(ranks_);
    const bool splits = collective == reduce_scatter || collective == all_to_all || collective == scatter;
    const bool joins = collective == all_gather || collective == all_to_all || collective == gather;
    const Place input = take_input(splits ? count * ranks_ : count);
    const Place output = splits == joins && dice_.one_in(3) ? input : take(joins ? count * ranks_ : count);
    const std::size_t own = splits ? rank_ * count : 0;
    const bool gets = (collective != reduce && collective != gather) || rank_ == root;
    if (gets && reduces(collective)) {
      std::vector<const void*> sources(ranks_);
      for (std::size_t rank = 0; rank < ranks_; ++rank) sources[rank] = input_of(rank, own);
      tune::reduce_in_order({output.after, count, type_}, sources, op_, group_.size());
    } else if (gets) {
      for (std::size_t rank = 0; rank < (joins ? ranks_ : 1); ++rank)
        expect(output, rank * count, joins ? rank : root, own, count);
    }
    const CollectiveCall call{collective, input.view, output.view, op_, static_cast<int>(root), {stream_}};
    add(name_of(collective), count, [&group = group_, call] { group.run(call); });
  }

  void draw_messages(std::size_t count) {
    const std::size_t shift = dice_.below(ranks_);
    const std::size_t from = (rank_ + ranks_ - shift) % ranks_;
    const Send send{take_input(count).view, static_cast<int>((rank_ + shift) % ranks_)};
    const Place room = take(count);
    expect(room, 0, from, 0, count);
    add("send_receive", count,
        [&group = group_, send, receive = Receive{room.view, static_cast<int>(from)}, stream = stream_] {
          group.send_receive({&send, 1}, {&receive, 1}, stream);
        });
  }

  void draw_uneven(std::size_t most) {
    const auto count_of = [&](std::size_t from, std::size_t to) {
      return scramble(data_seed_ ^ (from * ranks_ + to)) % (most + 1);
    };
    // Ranks take the same places, however much of them they use.
    Place input = take_input(most * ranks_);
    Place output = take(most * ranks_);
    std::vector<std::size_t> sent(ranks_);
    std::vector<std::size_t> received(ranks_);
    input.view.count = output.view.count = 0;
    for (std::size_t peer = 0; peer < ranks_; ++peer) {
      std::size_t first = 0;
      for (std::size_t to = 0; to < rank_; ++to) first += count_of(peer, to);
      expect(output, output.view.count, peer, first, count_of(peer, rank_));
      input.view.count += sent[peer] = count_of(rank_, peer);
      output.view.count += received[peer] = count_of(peer, rank_);
    }
    add("all_to_all_v", most, [=, &group = group_, stream = stream_] {
      group.all_to_all_v(input.view, sent, output.view, received, stream);
    });
  }

  void draw_halo(std::size_t count) {
    const HaloAxis& axis = team_.axis;
    const auto before = static_cast<std::size_t>(axis.before);
    const std::size_t inner = 2 + dice_.below(3);
    const std::size_t padded = before + inner + static_cast<std::size_t>(axis.after);
    const std::size_t across = 1 + count / padded;
    const Place place = take_input(padded * across);
    for (std::size_t i = 0; i < padded; ++i) {
      if (i >= before && i < before + inner) continue;
      const bool in_front = i < before;
      const bool zero = axis.boundary == Boundary::zero && rank_ == (in_front ? 0 : ranks_ - 1);
      const std::size_t peer = (rank_ + (in_front ? ranks_ - 1 : 1)) % ranks_;
      for (std::size_t j = 0; j < across; ++j) {
        const auto index = [&](std::size_t along) {
          return axis.axis == 0 ? along * across + j : j * padded + along;
        };
        expect(place, index(i), peer, index(in_front ? i + inner : i - inner), 1);
        if (zero) std::memset(place.after + bytes(index(i)), 0, bytes(1));
      }
    }
    const auto extent = [&](int which) {
      return static_cast<std::int64_t>(which == axis.axis ? padded : across);
    };
    const Tensor tensor{place.view.data, type_, {extent(0), extent(1)}, {extent(1), 1}};
    add("a halo exchange", across,
        [&halo = team_.halo, tensor, stream = stream_] { halo.exchange(tensor, stream); });
  }

  Rounds& rounds_;
  Team& team_;
  Group& group_;
  std::size_t rank_ = static_cast<std::size_t>(group_.rank());
  std::size_t ranks_ = static_cast<std::size_t>(group_.size());
  /// All ranks draw the same from the first.
  Dice dice_;
  Dice own_dice_;
  std::array<std::size_t, 2> used_{};
  std::vector<Call> calls_;

  // Of the call that is being drawn.
  DataType type_{};
  Reduce op_{};
  bool symmetric_ = false;
  std::optional<Stream> stream_;
  std::uint64_t data_seed_ = 0;
};

Rounds::Rounds(bool frugal) : frugal_(frugal), noise_(most_call_bytes + (1 << 20)) {
  Dice dice(0);
  for (std::size_t at = 0; at < noise_.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t bits = dice.next();
    std::memcpy(&noise_[at], &bits, sizeof bits);
  }
  for (auto* pictures : {&before_, &after_}) {
    for (std::vector<std::byte>& picture : *pictures) picture.resize(Team::bytes);
  }
}

void Rounds::run(Team& team, std::uint64_t seed) { Round(*this, team, seed).run(); }

}  // namespace peerloom::soak
