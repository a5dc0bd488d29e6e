#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "support/pes.hpp"

namespace {

/// The suite must behave the same inside a batch job, and whatever settings its user has exported.
void forget_launchers_and_settings() {
  std::vector<std::string> names = {"RANK",
                                    "WORLD_SIZE",
                                    "LOCAL_RANK",
                                    "LOCAL_WORLD_SIZE",
                                    "MASTER_ADDR",
                                    "MASTER_PORT",
                                    "MPI_LOCALNRANKS",
                                    "PEERLOOM_JOB",
                                    "PEERLOOM_BACKEND",
                                    "PEERLOOM_HEAP",
                                    "PEERLOOM_TIMEOUT",
                                    "PEERLOOM_TRACE"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    for (const std::string_view prefix : {"OMPI_", "PMI_", "PMIX_", "SLURM_", "TORCHELASTIC_"}) {
      if (text.starts_with(prefix)) names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : names) ::unsetenv(name.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (!peerloom::test::runs_as_pe()) forget_launchers_and_settings();
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
