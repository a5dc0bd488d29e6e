#include "execute/device/kernel_faults.hpp"

#include <fmt/core.h>

#include "group/diagnosis.hpp"

namespace peerloom::execute {
namespace {

using detail::Fault;
using group::Failure;

std::string name_wait(const Fault& fault) {
  if (fault.call[0] == Fault::in_barrier) return fmt::format("a kernel's barrier({})", fault.call[1]);
  if (fault.call[0] == Fault::in_packets)
    return fmt::format("a kernel's wait_packets(tag {})", fault.call[1]);
  if (fault.call[0] == Fault::in_product) return "the kernel of a fused product";
  return "a kernel's wait_until()";
}

std::string name_misuse(const group::Member& member, const Fault& fault) {
  const auto [first, second] = fault.call;
  if (fault.kind == Fault::no_tag) return "waited for packets with tag 0, which new memory has";
  if (fault.kind == Fault::no_barrier)
    return fmt::format("used barrier {}, and a group has {}", first, fault.peers_call[0]);
  if (fault.peer < 0 || fault.peer >= member.size())
    return fmt::format("named rank {}, and the group has {} ranks", fault.peer, member.size());
  return fmt::format("reached for {} bytes of rank {} at offset {} of a window of {} bytes", second,
                     fault.peer, static_cast<long long>(first), fault.peers_call[0]);
}

}  // namespace

Failure explain_kernel_fault(const group::Member& member, const Fault& fault) {
  if (fault.kind == Fault::wait_timeout) {
    return {
        Failure::Kind::timeout,
        fmt::format("timed out: rank {} waited {:g} s in {}{} (PEERLOOM_TIMEOUT sets the limit)",
                    member.rank(), std::chrono::duration<double>(member.timeout()).count(), name_wait(fault),
                    fault.peer < 0 ? "" : fmt::format(" for rank {}, which did not arrive", fault.peer)),
        group::set_of(fault.peer)};
  }
  if (fault.kind != Fault::wait_abandoned)
    return {Failure::Kind::device,
            fmt::format("a kernel of rank {} {}", member.rank(), name_misuse(member, fault))};
  if (fault.peer >= 0) return group::left_early(member, name_wait(fault), fault.peer);
  return {Failure::Kind::peer_lost,
          fmt::format("all other ranks closed the group, so nobody is left to end {} on rank {}",
                      name_wait(fault), member.rank())};
}

}  // namespace peerloom::execute
