#include "execute/device/health.hpp"

#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <vector>

#include "execute/device/kernel_faults.hpp"
#include "group/diagnosis.hpp"
#include "group/rank_set.hpp"
#include "plan/halo/label.hpp"

namespace peerloom::execute {
namespace {

using detail::Fault;
using group::Failure;

detail::u64 now_ns() {
  return static_cast<detail::u64>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

Failure explain(const group::Member& member, const detail::Mailbox& mailbox) {
  const Fault& fault = mailbox.fault;
  const auto call = group::Call::from({fault.call[0], fault.call[1]});
  const group::Awaited signal{.compare = static_cast<Compare>(fault.call[0]), .value = fault.call[1]};
  const group::BlockEnd own{member.rank(), fault.peers_call[0]};
  const group::BlockEnd peers{fault.peer, fault.peers_call[1]};
  const bool message = call.kind == group::Call::Kind::send || call.kind == group::Call::Kind::receive ||
                       call.kind == group::Call::Kind::halo;
  switch (fault.kind) {
    case Fault::sent_count: return counts_disagree(call, own, peers);
    case Fault::expected_count: return counts_disagree(call, peers, own);
    case Fault::mismatch:
      if (message) {
        return messages_disagree(
            member, call, {.count = fault.peers_call[0], .type = static_cast<DataType>(fault.peers_call[1])});
      }
      return {Failure::Kind::mismatch,
              describe_mismatch(member.rank(), call, fault.peer,
                                group::Call::from({fault.peers_call[0], fault.peers_call[1]}))};
    case Fault::halo_mismatch:
      return {Failure::Kind::mismatch, plan::halo::describe_mismatch(
                                           member.rank(), std::bit_cast<plan::halo::Label>(mailbox.labels[0]),
                                           fault.peer, std::bit_cast<plan::halo::Label>(mailbox.labels[1]))};
    case Fault::timeout:
      if (message) return message_timed_out(member, call);
      return timed_out(member, describe(call) + " on its device", group::ranks_in(fault.absent), fault.peer);
    case Fault::left: return left_early(member, describe(call), fault.peer);
    case Fault::signal_timeout: return signal_timed_out(member, signal);
    case Fault::signal_abandoned: return signal_abandoned(member, signal);
    case Fault::wait_timeout:
    case Fault::wait_abandoned:
    case Fault::outside_window:
    case Fault::no_barrier:
    case Fault::no_tag: return explain_kernel_fault(member, fault);
    case Fault::overlap:
    case Fault::none: break;
  }
  return {Failure::Kind::device,
          fmt::format(
              "rank {} ran {} while another call of the group was running: order a graph's replay against "
              "the group's other calls, by one stream or by events",
              member.rank(), describe(call))};
}

}  // namespace

DeviceHealth::DeviceHealth(group::Member& member, backend::Accelerator& accelerator)
    : member_(member),
      mailbox_(std::static_pointer_cast<detail::Mailbox>(
          accelerator.host_memory(backend::Accelerator::host_page_bytes))) {
  static_assert(sizeof(detail::Mailbox) <= backend::Accelerator::host_page_bytes);
  mailbox_->timeout_ns = static_cast<detail::u64>(member.timeout().count());
  mailbox_->clock_ns = now_ns();
}

void DeviceHealth::poll() {
  // Pairs with the store in the device's `report`.
  if (std::atomic_ref(mailbox_->faulted).load(std::memory_order_acquire) == 0 || member_.board().failed())
    return;
  member_.fail(explain(member_, *mailbox_));
}

void DeviceHealth::show_stall() {
  // A waiting kernel says so again within a millisecond, unless it is taking turns on the device.
  constexpr std::chrono::milliseconds lifetime(250);
  const auto now = std::chrono::steady_clock::now();
  const auto read = [](detail::u64& word) { return std::atomic_ref(word).load(std::memory_order_acquire); };
  group::StallNote& note = member_.board().seat(member_.rank()).device_stall;
  if (read(mailbox_->stalled) != 0) {
    detail::Stall& stall = mailbox_->stall;
    const auto call = group::Call::from({read(stall.call[0]), read(stall.call[1])});
    note.set({call.kind != group::Call::Kind::none ? call : group::Call{.kind = group::Call::Kind::signal},
              read(stall.ranks)});
    std::atomic_ref(mailbox_->stalled).store(0, std::memory_order_release);
    stalled_at_ = now;
  } else if (now - stalled_at_ > lifetime) {
    note.set({});
  }
}

void DeviceHealth::tend() {
  show_stall();
  poll();
  std::atomic_ref(mailbox_->clock_ns).store(now_ns(), std::memory_order_relaxed);
  std::atomic_ref(mailbox_->timeout_ns)
      .store(static_cast<detail::u64>(member_.timeout().count()), std::memory_order_relaxed);
  detail::u64 left = 0;
  for (int peer = 0; peer < member_.size(); ++peer) {
    if (member_.board().seat(peer).presence.load() == group::Presence::left) left |= detail::u64{1} << peer;
  }
  // A rank drains its device before it leaves, and this passes that order on to `is_hopeless`.
  std::atomic_ref(mailbox_->left).store(left, std::memory_order_release);
  if (member_.board().failed()) std::atomic_ref(mailbox_->abort).store(1, std::memory_order_relaxed);
}

}  // namespace peerloom::execute
