#include "group/environment.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <set>
#include <string>

#include "group/invitation.hpp"
#include "peerloom/error.hpp"

// Real launchers, and nesting that shows only in the tree of processes, are in
// tests/project/launchers_test.py.

namespace peerloom::group {
namespace {

using testing::AllOf;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Variables = std::map<std::string, std::string>;

/// Replaces the whole environment while it lives.
class Environment {
 public:
  explicit Environment(const Variables& variables) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string text = *entry;
      saved_[text.substr(0, text.find('='))] = text.substr(text.find('=') + 1);
    }
    replace(variables);
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() { replace(saved_); }

 private:
  static void replace(const Variables& variables) {
    ::clearenv();
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  }

  Variables saved_;
};

Variables with(const Variables& base, Variables changes) {
  changes.insert(base.begin(), base.end());
  return changes;
}

Launch launch_of(const Variables& variables) {
  const Environment environment(variables);
  return read_launch();
}

std::string refusal_of(const Variables& variables) {
  try {
    launch_of(variables);
  } catch (const InvalidArgument& error) {
    return error.what();
  }
  return "accepted";
}

auto is_launch(const std::string& launcher, int rank, int size, std::optional<int> local_rank) {
  return FieldsAre(launcher, rank, size, local_rank, Not(IsEmpty()), testing::_, testing::_, testing::_);
}

const Variables by_hand{
    {"RANK", "2"}, {"WORLD_SIZE", "4"}, {"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", "29500"}};
const Variables peerloom_run =
    with(by_hand, {{"LOCAL_RANK", "2"}, {"LOCAL_WORLD_SIZE", "4"}, {"PEERLOOM_JOB", "5ec4e7"}});
const Variables torchrun = with(by_hand, {{"LOCAL_RANK", "2"},
                                          {"LOCAL_WORLD_SIZE", "4"},
                                          {"TORCHELASTIC_RUN_ID", "none"},
                                          {"TORCHELASTIC_RESTART_COUNT", "0"}});
const Variables open_mpi{{"OMPI_COMM_WORLD_RANK", "1"},       {"OMPI_COMM_WORLD_SIZE", "3"},
                         {"OMPI_COMM_WORLD_LOCAL_RANK", "1"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"},
                         {"PMIX_NAMESPACE", "1975779329"},    {"PMIX_RANK", "1"}};
const Variables hydra{
    {"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "2"}};
const Variables sbatch{
    {"SLURM_JOB_ID", "77"}, {"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}};
const Variables srun = with(sbatch, {{"SLURM_STEP_ID", "0"},
                                     {"SLURM_STEP_NUM_NODES", "1"},
                                     {"SLURM_STEP_NUM_TASKS", "6"},
                                     {"SLURM_PROCID", "5"},
                                     {"SLURM_LOCALID", "5"}});

TEST(ReadLaunch, WithNoLauncherIsAJobOfOne) {
  EXPECT_THAT(launch_of({}), is_launch("", 0, 1, {}));
  EXPECT_THAT(launch_of({{"RANK", ""}, {"WORLD_SIZE", ""}}), is_launch("", 0, 1, {}));
}

TEST(ReadLaunch, KnowsEachLauncher) {
  EXPECT_THAT(launch_of(peerloom_run), is_launch("peerloom run", 2, 4, 2));
  EXPECT_THAT(launch_of(torchrun), is_launch("torchrun", 2, 4, 2));
  EXPECT_THAT(launch_of(open_mpi), is_launch("Open MPI", 1, 3, 1));
  EXPECT_THAT(launch_of(srun), is_launch("srun", 5, 6, 5));
  EXPECT_THAT(launch_of(with(srun, {{"PMI_RANK", "5"}, {"PMI_SIZE", "6"}})), is_launch("srun", 5, 6, 5));
}

TEST(ReadLaunch, TakesVariablesSetByHand) {
  EXPECT_THAT(launch_of(by_hand), is_launch("hand", 2, 4, {}));
  EXPECT_THAT(launch_of(with(by_hand, {{"LOCAL_RANK", "0"}})), is_launch("hand", 2, 4, 0));
  EXPECT_THAT(launch_of({{"RANK", "0"}, {"WORLD_SIZE", "1"}}), is_launch("hand", 0, 1, {}));
}

TEST(ReadLaunch, ASlurmAllocationIsNotALaunch) {
  EXPECT_THAT(launch_of(sbatch), is_launch("", 0, 1, {}));
  for (const char* reserved_step : {"4294967290", "-6", "-5"}) {
    EXPECT_THAT(launch_of(with(srun, {{"SLURM_STEP_ID", reserved_step}})), is_launch("", 0, 1, {}));
  }
}

TEST(ReadLaunch, RanksOfAJobAgreeOnIt) {
  for (const Variables& job : {by_hand, peerloom_run, torchrun}) {
    EXPECT_EQ(launch_of(job).job, launch_of(with(job, {{"RANK", "0"}, {"LOCAL_RANK", "0"}})).job);
  }
  EXPECT_EQ(launch_of(srun).job, launch_of(with(srun, {{"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}})).job);
}

TEST(ReadLaunch, JobsDiffer) {
  std::set<std::string> seen;
  for (const Variables& job : {
           by_hand,
           with(by_hand, {{"MASTER_PORT", "29501"}}),
           with(by_hand, {{"MASTER_ADDR", "127.0.0.2"}}),
           peerloom_run,
           with(peerloom_run, {{"PEERLOOM_JOB", "07e4"}}),
           torchrun,
           with(torchrun, {{"MASTER_PORT", "29501"}}),
           with(torchrun, {{"TORCHELASTIC_RUN_ID", "other"}}),
           with(torchrun, {{"TORCHELASTIC_RESTART_COUNT", "1"}}),
           open_mpi,
           with(open_mpi, {{"PMIX_NAMESPACE", "prterun-host-6488@1"}}),
           with(open_mpi, {{"OMPI_MCA_orte_precondition_transports", "a023-6f03"}}),
           srun,
           with(srun, {{"SLURM_JOB_ID", "78"}}),
           with(srun, {{"SLURM_STEP_ID", "1"}}),
       }) {
    EXPECT_TRUE(seen.insert(launch_of(job).job).second) << testing::PrintToString(job);
  }
}

TEST(ReadLaunch, TheUsualInnerLauncherWins) {
  const Variables wide_srun = with(srun, {{"SLURM_STEP_NUM_NODES", "2"}});
  EXPECT_THAT(launch_of(with(wide_srun, torchrun)), is_launch("torchrun", 2, 4, 2));
  EXPECT_THAT(launch_of(with(wide_srun, open_mpi)), is_launch("Open MPI", 1, 3, 1));
  EXPECT_THAT(launch_of(with(open_mpi, peerloom_run)), is_launch("peerloom run", 2, 4, 2));
  EXPECT_THAT(launch_of(with(peerloom_run, torchrun)), is_launch("torchrun", 2, 4, 2));
  EXPECT_THAT(launch_of(with(by_hand, srun)), is_launch("srun", 5, 6, 5));
  EXPECT_THAT(launch_of(with(srun, {{"WORLD_SIZE", "6"}})), is_launch("srun", 5, 6, 5));
}

TEST(ReadLaunch, KnowsWhetherAJobSpansHosts) {
  const auto spans = [](const Variables& job, const std::string& name, const std::string& value) {
    EXPECT_EQ(launch_of(job).hosts, Launch::Hosts::one);
    EXPECT_EQ(launch_of(with(job, {{name, value}})).hosts, Launch::Hosts::several);
  };
  spans(torchrun, "LOCAL_WORLD_SIZE", "2");
  spans(open_mpi, "OMPI_COMM_WORLD_LOCAL_SIZE", "2");
  spans(srun, "SLURM_STEP_NUM_NODES", "2");
  EXPECT_EQ(launch_of(by_hand).hosts, Launch::Hosts::unknown);
}

TEST(ReadLaunch, AJobAcrossHostsSaysWhatToSet) {
  const auto advice = [](const Variables& variables) -> std::string {
    const Environment environment(variables);
    try {
      Invitation::from_environment(resolve({}));
    } catch (const InvalidArgument& error) {
      return error.what();
    }
    return "accepted";
  };
  const Variables wide_torchrun = with(torchrun, {{"LOCAL_WORLD_SIZE", "2"}});
  EXPECT_THAT(advice(wide_torchrun),
              AllOf(HasSubstr("set PEERLOOM_SECRET"), Not(HasSubstr("PEERLOOM_STORE"))));
  EXPECT_THAT(advice(with(by_hand, {{"PEERLOOM_STORE", "127.0.0.1:1"}})), HasSubstr("set PEERLOOM_SECRET"));
  EXPECT_THAT(advice(with(srun, {{"SLURM_STEP_NUM_NODES", "2"}})),
              AllOf(HasSubstr("PEERLOOM_STORE"), HasSubstr("PEERLOOM_SECRET"), HasSubstr("--mpi=pmix")));
  EXPECT_THAT(advice(with(wide_torchrun, {{"PEERLOOM_SECRET", "s"}, {"PEERLOOM_STORE", "127.0.0.1"}})),
              HasSubstr("PEERLOOM_STORE takes ADDRESS:PORT"));
  EXPECT_THAT(advice(with(wide_torchrun, {{"PEERLOOM_POSE_HOSTS", "2"}})),
              HasSubstr("for a job on one machine"));
  // A secret in the user's profile does not take a job on one host to the network.
  EXPECT_EQ(advice(with(by_hand, {{"PEERLOOM_SECRET", "s"}})), "accepted");
}

TEST(ReadLaunch, NamesAMissingVariable) {
  for (const std::string name : {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}) {
    EXPECT_THAT(refusal_of(with(by_hand, {{name, ""}})), testing::StartsWith(name + " is not set"));
  }
  EXPECT_THAT(refusal_of(with(open_mpi, {{"PMIX_NAMESPACE", ""}})), HasSubstr("PMIX_NAMESPACE is not set"));
}

TEST(ReadLaunch, NamesAWrongVariable) {
  const std::multimap<std::string, std::string> faults{{"RANK", "4"},
                                                       {"RANK", "-1"},
                                                       {"RANK", "one"},
                                                       {"RANK", "1x"},
                                                       {"RANK", " "},
                                                       {"WORLD_SIZE", "0"},
                                                       {"WORLD_SIZE", "4294967300"},
                                                       {"LOCAL_RANK", "4"},
                                                       {"LOCAL_WORLD_SIZE", "5"},
                                                       {"MASTER_PORT", "65536"}};
  for (const auto& [name, value] : faults) {
    EXPECT_THAT(refusal_of(with(torchrun, {{name, value}})),
                AllOf(testing::StartsWith(name), HasSubstr("must be")));
  }
}

TEST(ReadLaunch, RefusesALauncherWhoseJobIsUnknown) {
  EXPECT_THAT(refusal_of({{"PMI_RANK", "0"}, {"PMI_SIZE", "2"}}), HasSubstr("PMI_RANK"));
  EXPECT_THAT(refusal_of({{"PMIX_RANK", "0"}}), HasSubstr("PMIX_RANK"));
  EXPECT_THAT(refusal_of(hydra), HasSubstr("hydra_pmi_proxy"));
}

}  // namespace
}  // namespace peerloom::group
