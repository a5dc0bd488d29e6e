#include <peerloom/peerloom.hpp>

#include <cstdio>

int main() {
  auto world = peerloom::Group::from_environment();
  auto x = world.allocate<int>(1);
  x.local()[0] = world.rank() + 1;
  world.all_reduce(x.local(), x.local());
  try {
    x.peer(world.size());
  } catch (const peerloom::InvalidArgument&) {  // Errors keep their type on the way out of the library.
    std::printf("%d\n", x.local()[0]);
  }
}
