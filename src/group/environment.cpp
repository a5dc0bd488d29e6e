#include "group/environment.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <string_view>
#include <vector>

#include "base/number.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group {
namespace {

/// An empty variable counts as one that is not set.
std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_set(const char* name) { return !variable(name).empty(); }

struct Process {
  pid_t pid = 0;
  std::string name;
  pid_t parent = 0;
  std::string start_time;
};

std::optional<Process> find_process(pid_t pid) {
  // "pid (name) state parent ...", where the name may hold anything. The start time is field 22.
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  Process process{pid, line.substr(open + 1, close - open - 1), 0, ""};
  std::istringstream fields(line.substr(close + 1));
  std::string state;
  fields >> state >> process.parent;
  for (int field = 5; field <= 22; ++field) fields >> process.start_time;
  return process;
}

/// The parent, its parent, and so on, as far as they can be seen.
std::vector<Process> ancestors() {
  std::vector<Process> line;
  for (auto process = find_process(::getppid()); process; process = find_process(process->parent)) {
    line.push_back(*process);
  }
  return line;
}

/// What `name` was when the process started. Empty also if the process is another user's.
std::string initial_variable(const Process& process, const char* name) {
  const std::string prefix = fmt::format("{}=", name);
  std::ifstream entries(fmt::format("/proc/{}/environ", process.pid));
  for (std::string entry; std::getline(entries, entry, '\0');) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return "";
}

/// Reads the variables that one launcher should have set.
class Reader {
 public:
  explicit Reader(std::string_view launcher) : launcher_(launcher) {}

  std::string_view text(const char* name) const {
    if (!is_set(name))
      throw InvalidArgument(fmt::format("{} is not set, but a job started by {} needs it", name, launcher_));
    return variable(name);
  }

  int number(const char* name, int least, int most = std::numeric_limits<int>::max()) const {
    const std::optional<std::int64_t> value = whole_number<std::int64_t>(text(name));
    if (value && *value >= least && *value <= most) return static_cast<int>(*value);
    const std::string range = most == std::numeric_limits<int>::max()
                                  ? fmt::format("of at least {}", least)
                                  : fmt::format("from {} to {}", least, most);
    throw InvalidArgument(
        fmt::format("{} is {}, but must be a whole number {}", name, quote(variable(name)), range));
  }

  /// All of a launch but its job. The two local variables may be missing.
  Launch place(const char* rank, const char* size, const char* local_rank, const char* local_size) const {
    Launch launch;
    launch.launcher = launcher_;
    launch.size = number(size, 1);
    launch.rank = number(rank, 0, launch.size - 1);
    if (!is_set(local_size)) {
      launch.hosts = Launch::Hosts::unknown;
    } else if (number(local_size, 1, launch.size) < launch.size) {
      launch.hosts = Launch::Hosts::several;
    }
    if (is_set(local_rank)) launch.local_rank = number(local_rank, 0, launch.size - 1);
    return launch;
  }

 private:
  std::string_view launcher_;
};

std::string job_of_one() { return fmt::format("process {}", ::getpid()); }

Launch read_torch_style(const Reader& reader) {
  Launch launch = reader.place("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE");
  if (launch.size == 1) {
    launch.job = job_of_one();
  } else {
    const std::string_view address = reader.text("MASTER_ADDR");
    launch.master = {std::string(address),
                     static_cast<std::uint16_t>(reader.number("MASTER_PORT", 1, 65535))};
    launch.job = fmt::format("master {} {}", address, launch.master->port);
  }
  return launch;
}

Launch read_torchrun(const Reader& reader) {
  Launch launch = read_torch_style(reader);
  // Restarted ranks keep the port and the run's id, and must not meet what is left of the last attempt.
  launch.job +=
      fmt::format(" {} {}", variable("TORCHELASTIC_RUN_ID"), variable("TORCHELASTIC_RESTART_COUNT"));
  return launch;
}

Launch read_peerloom_run(const Reader& reader) {
  Launch launch = read_torch_style(reader);
  launch.job += fmt::format(" {}", variable("PEERLOOM_JOB"));
  return launch;
}

Launch read_open_mpi(const Reader& reader) {
  Launch launch = reader.place("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                               "OMPI_COMM_WORLD_LOCAL_SIZE");
  // Version 4 tells jobs apart in its namespace by only 16 bits, but adds a random key. The server's address
  // holds its port, which differs even between containers whose process numbers are the same.
  launch.job = fmt::format("pmix {} {} {}", reader.text("PMIX_NAMESPACE"), variable("PMIX_SERVER_URI2"),
                           variable("OMPI_MCA_orte_precondition_transports"));
  launch.pmix = true;
  return launch;
}

Launch read_hydra(const Reader& reader) {
  Launch launch = reader.place("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS");
  // No variable names the job, but its ranks on a host all descend from one proxy.
  for (const Process& process : ancestors()) {
    if (!process.name.ends_with("pmi_proxy")) continue;
    launch.job = fmt::format("hydra {} {}", process.pid, process.start_time);
    return launch;
  }
  throw InvalidArgument(
      "MPI_LOCALNRANKS is set as by MPICH's mpiexec, but hydra_pmi_proxy is not among this process's "
      "ancestors, "
      "so its job is unknown; set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT instead");
}

Launch read_srun(const Reader& reader) {
  Launch launch =
      reader.place("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS");
  launch.job = fmt::format("slurm {} {} {}", reader.text("SLURM_JOB_ID"), variable("SLURM_STEP_ID"),
                           variable("SLURM_RESTART_COUNT"));
  if (reader.number("SLURM_STEP_NUM_NODES", 1) > 1) launch.hosts = Launch::Hosts::several;
  launch.pmix = is_set("PMIX_RANK");
  return launch;
}

/// A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process. It and salloc's shell are
/// either in no step, or in one with a reserved number, which Slurm prints signed or unsigned.
bool in_slurm_step() {
  constexpr std::int64_t last_ordinary_step = 0xfffffff0;
  const std::int64_t step = whole_number<std::int64_t>(variable("SLURM_STEP_ID")).value_or(-1);
  return is_set("SLURM_STEP_NUM_TASKS") && step >= 0 && step <= last_ordinary_step;
}

/// Variables of which a launcher sets or changes at least one for the processes that it starts.
using Marks = std::array<const char*, 3>;
constexpr Marks torch_marks{"RANK", "WORLD_SIZE", "MASTER_PORT"};
constexpr Marks open_mpi_marks{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"};
constexpr Marks hydra_marks{"PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};
constexpr Marks slurm_marks{"SLURM_PROCID", "SLURM_STEP_ID", "SLURM_JOB_ID"};

struct Launcher {
  std::string_view name;
  bool (*is_present)();
  Marks marks;
  Launch (*read)(const Reader&);
};

constexpr std::string_view by_hand = "hand";

/// In the order in which they usually nest, innermost first. It decides where the ancestors do not.
constexpr std::array<Launcher, 6> launchers{{
    {"torchrun", [] { return is_set("TORCHELASTIC_RUN_ID"); }, torch_marks, read_torchrun},
    {"peerloom run", [] { return is_set("PEERLOOM_JOB"); }, torch_marks, read_peerloom_run},
    {"Open MPI", [] { return is_set("OMPI_COMM_WORLD_SIZE"); }, open_mpi_marks, read_open_mpi},
    {"MPICH", [] { return is_set("MPI_LOCALNRANKS"); }, hydra_marks, read_hydra},
    {"srun", in_slurm_step, slurm_marks, read_srun},
    {by_hand, [] { return std::ranges::all_of(torch_marks, is_set); }, torch_marks, read_torch_style},
}};

/// Variables are inherited, so those of every launcher around this process are here. The innermost is the one
/// whose marks the nearest ancestor lacks.
const Launcher& innermost(const std::vector<Launcher>& present) {
  if (present.size() == 1) return present.front();
  for (const Process& process : ancestors()) {
    const auto differs = [&](const char* mark) { return initial_variable(process, mark) != variable(mark); };
    for (const Launcher& launcher : present) {
      if (std::ranges::any_of(launcher.marks, differs)) return launcher;
    }
  }
  return present.front();
}

}  // namespace

Launch read_launch() {
  std::vector<Launcher> present;
  for (const Launcher& launcher : launchers) {
    if (launcher.is_present()) present.push_back(launcher);
  }
  if (!present.empty()) {
    const Launcher& launcher = innermost(present);
    return launcher.read(Reader(launcher.name));
  }
  // Ranks that each took themselves for a group of one would give wrong results and no error.
  if (is_set("RANK") || is_set("WORLD_SIZE")) return read_torch_style(Reader(by_hand));
  for (const char* name : {"PMI_RANK", "PMIX_RANK"}) {
    if (!is_set(name)) continue;
    throw InvalidArgument(
        fmt::format("{} is set by a launcher that Peerloom does not know; set RANK, WORLD_SIZE, MASTER_ADDR "
                    "and MASTER_PORT too",
                    name));
  }
  Launch alone;
  alone.job = job_of_one();
  return alone;
}

std::optional<int> launched_rank() {
  try {
    const Launch launch = read_launch();
    return launch.launcher.empty() ? std::nullopt : std::optional(launch.rank);
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }
}

}  // namespace peerloom::group
