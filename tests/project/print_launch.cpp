// Prints what `read_launch` makes of the launchers around this process.

#include <fmt/format.h>

#include <cstdio>

#include "group/environment.hpp"

int main() {
  const peerloom::group::Launch launch = peerloom::group::read_launch();
  const std::string line = fmt::format("{}|{}|{}|{}|{}\n", launch.launcher, launch.rank, launch.size,
                                       launch.local_rank.value_or(launch.rank), launch.job);
  std::fputs(line.c_str(), stdout);
}
