#include "launcher_job.hpp"

#include <fmt/format.h>

#include "base/collective.hpp"
#include "base/settings.hpp"
#include "group/hosts/star.hpp"
#include "launcher.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

/// What a launcher tells the others. Host 0's name and port hold for the job.
struct Offer {
  group::Nonce name = group::make_nonce();
  int ranks = 0;
  /// Peerloom itself does not use it. It is for programs that also use torch.distributed.
  int port = 0;
};

Offer make_offer(int ranks) {
  try {
    return {.ranks = ranks, .port = group::free_port()};
  } catch (const Error&) {
    return {.ranks = ranks, .port = 29500};  // With no network, as in some sandboxes, any port will do.
  }
}

Variables job_variables(int ranks_in_all, int ranks_here, const std::string& master, const Offer& first) {
  return {{"WORLD_SIZE", std::to_string(ranks_in_all)},
          {"LOCAL_WORLD_SIZE", std::to_string(ranks_here)},
          {"MASTER_ADDR", master},
          {"MASTER_PORT", std::to_string(first.port)},
          {"PEERLOOM_JOB", fmt::format("{:016x}{:016x}", first.name[0], first.name[1])},
          // An outer torchrun's would pass these ranks off as its own, and send PyTorch to its store.
          {"TORCHELASTIC_RUN_ID", ""},
          {"TORCHELASTIC_USE_AGENT_STORE", ""}};
}

std::vector<Offer> gather_offers(int ranks, const Hosts& hosts) {
  const Settings settings = resolve({});
  if (!settings.secret) {
    throw InvalidArgument(
        "a job across hosts needs PEERLOOM_SECRET: set it to the same secret on every host, such as the "
        "output "
        "of `openssl rand -hex 16`");
  }
  group::Star star(
      {"host", hosts.own, hosts.count, group::Key::hmac(*settings.secret, "hosts"), settings.timeout},
      hosts.master);
  std::vector<Offer> offers;
  for (std::string_view text : star.all_gather(std::string(group::bytes_in(make_offer(ranks))), {})) {
    if (!group::take(text, offers.emplace_back()) || !text.empty()) {
      throw Error(fmt::format("host {} runs another release of Peerloom", offers.size() - 1));
    }
  }
  return offers;
}

}  // namespace

Share job_on_this_host(int ranks) {
  return {.ranks = ranks, .variables = job_variables(ranks, ranks, "127.0.0.1", make_offer(ranks))};
}

Share job_across_hosts(int ranks, const Hosts& hosts) {
  const std::vector<Offer> offers = gather_offers(ranks, hosts);
  int first_rank = 0;
  int total = 0;
  for (int host = 0; host < hosts.count; ++host) {
    if (host == hosts.own) first_rank = total;
    total += offers[static_cast<std::size_t>(host)].ranks;
  }
  if (total > max_ranks) {
    throw InvalidArgument(
        fmt::format("a job has 1 to {} ranks, but its hosts have {} together", max_ranks, total));
  }
  Share share{first_rank, ranks, job_variables(total, ranks, hosts.master.host, offers.front())};
  // The launchers are done with the port, so the ranks can meet there.
  share.variables["PEERLOOM_STORE"] = hosts.master.describe();
  return share;
}

}  // namespace peerloom::cli
