// What a user gets to see of a job that is stuck: the timeout's message, and the trace.

#include <unistd.h>

#include <csignal>
#include <map>
#include <nlohmann/json.hpp>

#include "peerloom/halo.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/temporary_folder.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(StuckJob, (std::array{cpu_threads, cpu_processes, cuda_threads, sycl_processes}));
PEERLOOM_ALSO_ACROSS_HOSTS(StuckJob, std::array{modes_across_hosts[0]});
PEERLOOM_RANK_SUITE(StuckHosts, (std::array{cpu_processes, Mode{Backend::cpu, true, true}}));
PEERLOOM_RANK_SUITE(Traces, cpu_modes);

TEST_P(StuckJob, ShowsEachRanksCallAndWhomItWaitsFor) {
  run(4, [](Group& world, Rank& rank) {
    const DeviceArray<float> data(world, {1, 2, 3});
    world.barrier();
    world.all_reduce(data, data);
    rank.meet();
    if (world.rank() == 0) world.set_timeout(std::chrono::seconds(1));
    const auto call = [&] {
      if (world.rank() == 2) world.receive(data, 3);
      if (world.rank() == 3) eventually([&] { return !world.status().ok(); });
      world.all_reduce(data, data);
    };
    const std::string where = runs_kernels() ? " on the device" : "";
    EXPECT_TRUE(throws<Timeout>(
        call,
        {"\n  ranks 0 and 1: in all_reduce(count 3, float32, sum)" + where + ", waiting for ranks 2 and 3",
         "\n  rank 2: in receive(count 3, float32, from rank 3)" + where + ", waiting for rank 3",
         "\n  rank 3: waiting for nobody in this group, after all_reduce(count 3"}));
    EXPECT_EQ(culprits_of([&] { world.barrier(); }), std::vector{3});
  });
}

TEST_P(StuckHosts, ShowRanksThatWaitInAnotherGroupInAHaloOrInShrink) {
  run(4, [](Group& world, Rank& rank) {
    Group reversed = world.split(0, -world.rank()).value();
    Halo halo(world, {{.ranks = 4}});
    std::array<float, 3> data{};
    rank.meet();
    if (world.rank() == 0) {
      world.set_timeout(std::chrono::seconds(1));
      EXPECT_TRUE(throws<Timeout>(
          [&] { world.barrier(); },
          {"\n  rank 1: in receive(count 3, float32, from rank 3) of another group, waiting for rank 0",
           "\n  rank 2: in shrink(), waiting for ranks 0, 1 and 3",
           "\n  rank 3: in a halo exchange, waiting for rank 2"}));
      world.set_timeout(std::chrono::seconds(30));
      reversed.send(data, 2);
    }
    if (world.rank() == 1) reversed.receive(data, 3);
    if (world.rank() == 3) {
      EXPECT_TRUE(throws<Timeout>([&] { halo.exchange(Tensor::of(data.data(), {3})); }));
    }
    EXPECT_EQ(world.shrink().size(), 4);
  });
}

TEST_P(StuckHosts, BlameTheSameRanksThoughAllTimeOutAtOnce) {
  run(4, [](Group& world, Rank& rank) {
    for (int round = 0; round < 8; ++round) {
      Group group = world.split(0, (world.rank() + round) % 4).value();
      std::array<float, 1> data{};
      group.set_timeout(std::chrono::milliseconds(50));
      rank.meet();
      const std::vector<int> blamed = culprits_of([&] { group.receive(data, (group.rank() + 1) % 4); });
      std::array<std::int32_t, 1> first{blamed.empty() ? -1 : blamed.front()};
      world.broadcast(first, first, 0);
      EXPECT_GE(first[0], 0);
      EXPECT_EQ(blamed, std::vector{first[0]});
    }
  });
}

TEST_P(StuckHosts, ShowARankThatIsStopped) {
  run(3, [](Group& world, Rank& rank) {
    std::array<std::int32_t, 1> stopped{::getpid()};
    world.broadcast(stopped, stopped, 2);
    rank.meet();
    if (world.rank() == 2) std::raise(SIGSTOP);
    if (world.rank() == 0) world.set_timeout(std::chrono::seconds(1));
    EXPECT_TRUE(throws<Timeout>([&] { world.barrier(), world.barrier(); }, {"\n  rank 2: not answering"}));
    if (world.rank() == 0) ::kill(stopped[0], SIGCONT);
  });
}

/// As Perfetto does, it supplies the end.
nlohmann::json read_trace(const std::string& path) {
  std::string text = read_file(path);
  return nlohmann::json::parse(text.replace(text.size() - 2, 2, "]"));
}

TEST_P(Traces, HaveATrackForEachRankWithItsCallsInOrder) {
  launch(3, [](Rank& rank) {
    const std::string path = rank.folder() + "/a \"trace\".json";
    rank.options().trace = path;
    {
      Group world = rank.join();
      Group reversed = world.split(0, -world.rank()).value();
      std::vector<float> data(3);
      reversed.all_reduce(data, data);
      Halo(world, {{.ranks = 3}}).exchange(Tensor::of(data.data(), {3}));
      EXPECT_TRUE(throws<InvalidArgument>([&] { world.send(data, 7); }));
      EXPECT_TRUE(eventually([&] { return read_file(path).find("all_reduce") != std::string::npos; }));
      rank.meet();
    }
    rank.meet();
    std::map<double, nlohmann::json> calls;
    for (const nlohmann::json& event : read_trace(path)) {
      if (event["pid"] != rank.number() + 1) continue;
      if (event["ph"] == "X" || event["ph"] == "E") calls[event["ts"]] = event;
      if (event["ph"] == "M") {
        EXPECT_EQ(event["args"]["name"], "rank " + std::to_string(rank.number()));
      }
    }
    std::string story;
    for (const auto& [start, event] : calls)
      story += event["name"].get<std::string>() + event["args"].dump() + "\n";
    EXPECT_EQ(story, R"x(split{"group":"ranks 0, 1 and 2"}
all_reduce{"call":"all_reduce(count 3, float32, sum)","group":"ranks 2, 1 and 0"}
Halo{"group":"ranks 0, 1 and 2"}
exchange{"group":"ranks 0, 1 and 2"}
send{"error":"refused","group":"ranks 0, 1 and 2"}
)x");
  });
}

TEST_P(Traces, ShowACallBeforeItHasReturned) {
  launch(2, [](Rank& rank) {
    const std::string path = rank.folder() + "/trace.json";
    rank.options().trace = path;
    const auto has = [&](const std::string& phase) {
      return eventually([&] {
        return read_file(path).find(phase + R"(","name":"barrier","pid":1,)") != std::string::npos;
      });
    };
    Group world = rank.join();
    EXPECT_TRUE(world.rank() == 0 || has("B"));
    world.barrier();
    EXPECT_TRUE(has("E"));

    std::array<float, 3> data{};
    if (world.rank() == 0) return world.receive(data, 1);
    EXPECT_TRUE(eventually([&] {
      return read_file(path).find(
                 R"x("call":"receive(count 3, float32, from rank 1)","waiting for":"rank 1"})x") !=
             std::string::npos;
    }));
    world.send(data, 0);
  });
}

TEST_P(Traces, LeaveAnotherFileAloneAndSayWhyOnAllRanks) {
  launch(2, [](Rank& rank) {
    const std::string path = rank.folder() + "/notes";
    if (rank.number() == 1) {
      write_file(path, "mine");
      rank.options().trace = path;
    }
    EXPECT_TRUE(throws<InvalidArgument>([&] { rank.join(); }, {"rank 1", "no trace"}));
    EXPECT_EQ(read_file(path), "mine");
    rank.options().trace = path + "/below";
    EXPECT_TRUE(throws<InvalidArgument>([&] { rank.join(); }, {"cannot write the trace", "Not a directory"}));
  });
}

}  // namespace
}  // namespace peerloom::test
