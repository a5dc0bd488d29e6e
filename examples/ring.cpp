// Passes a message round a ring of ranks with put_signal, and counts the hops in it:
//
//     peerloom run -n 4 -- ring

#include <array>
#include <cstdint>
#include <cstdio>
#include <peerloom/peerloom.hpp>

int main() try {
  auto world = peerloom::Group::from_environment();
  auto inbox = world.allocate<int>(1);
  auto outbox = world.allocate<int>(1);
  auto arrived = world.allocate<std::uint64_t>(1);
  std::uint64_t* word = arrived.local().data();

  std::array hops{0};
  const auto receive = [&] {
    world.wait_signal(word, peerloom::Compare::equal, 1);
    world.copy(hops, inbox.local());
  };
  if (world.rank() != 0) receive();
  ++hops[0];
  world.copy(outbox.local(), hops);
  const int next = (world.rank() + 1) % world.size();
  world.put_signal(inbox.local(), outbox.local(), word, peerloom::Signal::set, 1, next);

  if (world.rank() != 0) return 0;
  receive();
  std::printf("the message made %d hops\n", hops[0]);
  return hops[0] == world.size() ? 0 : 1;
} catch (const peerloom::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
