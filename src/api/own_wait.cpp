#include "peerloom/detail/own_wait.hpp"

#include "api/internals.hpp"
#include "group/rank_set.hpp"

namespace peerloom::detail {

void show_wait(Group& group, const std::optional<OwnWait>& wait) {
  using group::Call;
  const group::Member& member = Internals::engine(group).member();
  group::Stall stall;
  if (wait) {
    stall.call = {.count = wait->data.count,
                  .kind = wait->sends ? Call::Kind::send : Call::Kind::receive,
                  .type = wait->data.type,
                  .root = wait->peer < 0 ? Call::any_rank : static_cast<std::uint16_t>(wait->peer)};
    stall.ranks = group::set_of(wait->peer);
  }
  member.board().seat(member.rank()).host_stall.set(stall);
}

void time_out(Group& group, const OwnWait& wait, std::string_view message) {
  show_wait(group, wait);
  Internals::engine(group).member().fail_and_raise(
      {group::Failure::Kind::timeout, message, group::set_of(wait.peer)});
}

}  // namespace peerloom::detail
