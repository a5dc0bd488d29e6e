#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "peerloom/error.hpp"
#include "plan/file/load.hpp"
#include "plan/show/text.hpp"

namespace peerloom::plan {
namespace {

using testing::HasSubstr;
using Ops = std::vector<std::string>;

// Plans for two ranks that mirror each other. In an op, ME and PEER stand for the two ranks' numbers.

std::string local(char buffer, std::string_view index, int size = 1) {
  return fmt::format(R"({{"type": "{}", "index": {}, "size": {}}})", buffer, index, size);
}

std::string remote(char buffer, std::string_view index) {
  return fmt::format(R"({{"buffer_id": {}, "index": {}, "size": 1}})", std::string_view("ios").find(buffer),
                     index);
}

std::string move(std::string_view name, const Ops& sources, const Ops& destinations,
                 std::string_view more = "") {
  return fmt::format(R"({{"name": "{}", "channel_type": "memory", "src_buff": [{}], "dst_buff": [{}]{}}})",
                     name, fmt::join(sources, ","), fmt::join(destinations, ","), more);
}

std::string sync(std::string_view name, int channel = 0) {
  return fmt::format(
      R"({{"name": "{0}", "channel_type": "memory", "channel_ids": [{1}], "semaphore_ids": [{1}]}})", name,
      channel);
}

std::string pipeline(const Ops& ops) {
  return fmt::format(
      R"({{"name": "pipeline", "iter_context": {{"unit_size": 1024, "num_chunks": 1}}, "ops": [{}]}})",
      fmt::join(ops, ","));
}

std::string share(int share, int shares) {
  return fmt::format(R"(, "tbg_info": {{"tb_id": {}, "tbg_size": {}}})", share, shares);
}

const char* const barrier = R"({"name": "barrier", "barrier_id": 0, "num_threadblocks": 2})";

LoadedPlan load(std::string_view collective, const std::vector<Ops>& blocks, bool in_place = true) {
  Ops listed;
  for (const Ops& ops : blocks) {
    listed.push_back(fmt::format(R"({{"id": {}, "ops": [{}],
      "channels": [{{"channel_type": "memory", "channel_ids": [0, 1]}}, {{"channel_type": "switch", "channel_ids": [0]}}],
      "remote_buffer_refs": [{{"access_channel_type": "memory", "remote_buffer_ids": [0, 1, 2]}}]}})",
                                 listed.size(), fmt::join(ops, ",")));
  }
  Ops gpus(2, fmt::format(R"({{"id": ME, "input_chunks": {}, "output_chunks": {}, "scratch_chunks": 2,
    "channels": [{{"channel_type": "memory", "connected_to": [PEER, PEER]}},
                 {{"channel_type": "switch", "buffer_type": "i", "rank_groups": [{{"ranks": [0, 1]}}]}}],
    "remote_buffers": [{{"rank": PEER, "type": "i"}}, {{"rank": PEER, "type": "o"}}, {{"rank": PEER, "type": "s"}}],
    "semaphores": [{{"init_value": 0}}, {{"init_value": 1}}], "threadblocks": [{}]}})",
                          collective == "allgather" ? 1 : 2, collective == "reducescatter" ? 1 : 2,
                          fmt::join(listed, ",")));
  for (int rank = 0; rank < 2; ++rank) {
    for (const auto& [word, number] : {std::pair{std::string_view("ME"), rank}, {"PEER", 1 - rank}}) {
      for (std::size_t at = 0; (at = gpus[rank].find(word)) != std::string::npos;) {
        gpus[rank].replace(at, word.size(), std::to_string(number));
      }
    }
  }
  return parse_plan(
      fmt::format(R"({{"name": "x", "collective": "{}", "protocol": "Simple", "inplace": {}, "gpus": [{}]}})",
                  collective, in_place, fmt::join(gpus, ",")),
      "m.json");
}

std::string verdict(std::string_view collective, const std::vector<Ops>& blocks, bool in_place = true) {
  try {
    const LoadedPlan loaded = load(collective, blocks, in_place);
    const Report report = verify(loaded);
    return report.sound() ? "sound" : report_as_text(loaded.plan, report, "");
  } catch (const InvalidArgument& error) {
    return error.what();
  }
}

std::string put() { return move("put", {local('o', "ME")}, {remote('o', "ME")}); }
std::string send() { return move("put", {local('i', "PEER")}, {remote('s', "0")}); }
std::string add(std::string_view more = "") {
  return move("re", {local('i', "ME"), local('s', "0")}, {local('i', "ME")}, more);
}

TEST(Import, ARelaxedSignalShowsEntryButPublishesNoWrite) {
  const auto closing_with = [](const char* signal, const char* wait) {
    return verdict("allgather", {{sync("rlxsignal"), sync("rlxwait"), put(), sync(signal), sync(wait)}});
  };
  EXPECT_EQ(closing_with("signal", "wait"), "sound");
  EXPECT_THAT(closing_with("rlxsignal", "wait"), HasSubstr("only a relaxed signal"));
  EXPECT_THAT(closing_with("signal", "rlxwait"), HasSubstr("only a relaxed signal"));
  EXPECT_THAT(verdict("reducescatter", {{send(), sync("rlxsignal"), sync("rlxwait"), add()}}),
              HasSubstr("only a relaxed signal"));
  EXPECT_THAT(verdict("allgather", {{put(), sync("signal"), sync("wait")}}),
              HasSubstr("may not have entered"));
}

TEST(Import, ARelaxedSignalEndsARead) {
  const std::string pull = move("get", {remote('o', "PEER")}, {local('o', "PEER")});
  EXPECT_EQ(
      verdict("allgather", {{sync("rlxsignal"), sync("rlxwait"), pull, sync("rlxsignal"), sync("rlxwait")}}),
      "sound");
  EXPECT_THAT(verdict("allgather", {{sync("rlxsignal"), sync("rlxwait"), pull}}), HasSubstr(": race:"));
}

TEST(Import, ASwitchLoadsFromAndStoresToEachMember) {
  const std::string chunk = R"({"switch_channel_id": 0, "index": ME, "size": 1})";
  const LoadedPlan loaded =
      load("allreduce",
           {{sync("signal"), sync("wait"), move("glres", {chunk}, {chunk}), sync("signal"), sync("wait")}});
  EXPECT_TRUE(verify(loaded).sound());
  EXPECT_EQ(describe(loaded.plan.steps[1][2], 1),
            "reduce input[1]@0 + input[1] -> output[1]@0, output[1] (complete)");
}

TEST(Import, APacketEndsItsSendersReadsButPublishesNoWrite) {
  const Ops scatter{move("ppkt", {local('i', "PEER")}, {remote('s', "0")})};
  const Ops reduce{move("respkt", {local('i', "ME"), local('s', "0")}, {local('i', "ME"), remote('s', "1")})};
  EXPECT_EQ(verdict("allreduce", {scatter, reduce, {move("upkt", {local('s', "1")}, {local('i', "PEER")})}}),
            "sound");
  const Ops keep{move("recpkt", {local('i', "ME"), local('s', "0")}, {local('i', "ME"), local('s', "1")})};
  EXPECT_THAT(
      verdict("reducescatter", {scatter, keep, {move("upkt", {local('s', "1")}, {local('i', "ME")})}}),
      testing::ContainsRegex("^[^\n]*only a packet"));
  EXPECT_THAT(verdict("allreduce", {reduce}), HasSubstr(": deadlock:"));
}

TEST(Import, AGroupCutsChunksAndEachPartKeepsItsExtent) {
  const Ops first{send(), sync("signal"), sync("wait"), barrier, add(share(0, 2))};
  const LoadedPlan loaded = load("reducescatter", {first, {barrier, add(share(1, 2))}});
  EXPECT_EQ(loaded.plan.split, 2);
  EXPECT_TRUE(verify(loaded).sound());
  for (const Step& step : loaded.plan.steps[1]) {
    if (step.kind == Step::Kind::reduce) {
      EXPECT_EQ(step.extent.index, step.worker);
    }
  }
  EXPECT_THAT(verdict("reducescatter", {first, {add(share(1, 2)), barrier}}), HasSubstr(": race:"));
  EXPECT_THAT(verdict("reducescatter", {first, {barrier}}), HasSubstr(": wrong_result:"));
  EXPECT_THAT(verdict("reducescatter", {first, {add(share(1, 2))}}), HasSubstr(": deadlock:"));
}

TEST(Import, ASharedCounterOrdersOnlyWhatEveryRunDoes) {
  const auto waiting = [](const Ops& ops) {
    return verdict("reducescatter", {{send(), sync("signal")}, {sync("signal")}, ops});
  };
  EXPECT_EQ(waiting({sync("wait"), sync("wait"), add()}), "sound");
  EXPECT_THAT(waiting({sync("wait"), add(), sync("wait")}), HasSubstr(": race:"));
  // The barrier settles whose signal is the first.
  EXPECT_EQ(verdict("reducescatter", {{send(), sync("signal"), barrier},
                                      {barrier, sync("signal")},
                                      {sync("wait"), add(), sync("wait")}}),
            "sound");
}

TEST(Import, ASemaphoreOrdersBlocksUnlessItStartsOpen) {
  const auto through = [](int id) {
    return verdict("reducescatter", {{sync("sem_acquire", id), add()},
                                     {send(), sync("signal"), sync("wait"), sync("sem_release", id)}});
  };
  EXPECT_EQ(through(0), "sound");
  EXPECT_THAT(through(1), HasSubstr(": race:"));
}

TEST(Import, APipelineGetsCreditsForItsScratch) {
  const LoadedPlan loaded =
      load("reducescatter", {{pipeline({send(), sync("signal")})}, {pipeline({sync("wait"), add()})}});
  EXPECT_TRUE(verify(loaded).sound());
  EXPECT_EQ(loaded.plan.depth, 2);
  EXPECT_THAT(verdict("test", {{pipeline({sync("signal")}), sync("wait")}}), HasSubstr(": unbalanced:"));
  EXPECT_THAT(verdict("test", {{pipeline({move("copy", {local('i', "0", 2)}, {local('s', "0", 2)})})}}),
              HasSubstr("longer than the 1 chunks"));
}

TEST(Import, AWriteToAnInputGoesToScratchAndKeepsItsRaces) {
  const std::string write = move("copy", {local('i', "0")}, {local('i', "1")});
  const std::string read = move("copy", {local('i', "1")}, {local('o', "0")});
  const LoadedPlan loaded = load("test", {{write, read}}, false);
  EXPECT_TRUE(verify(loaded).sound());
  EXPECT_EQ(describe(loaded.plan.steps[0][1], 0), "copy   scratch[0] -> output[0]");
  EXPECT_THAT(verdict("test", {{read}, {write}}, false), HasSubstr(": race:"));
}

TEST(Import, AnAllToAllIsHeldToItsResult) {
  const auto into = [](const char* index) {
    return verdict("alltoall", {{send(), sync("signal"), sync("wait"),
                                 move("copy", {local('s', "0")}, {local('i', index)})}});
  };
  EXPECT_EQ(into("PEER"), "sound");
  EXPECT_THAT(into("ME"), HasSubstr(": wrong_result:"));
}

TEST(Import, ThousandsOfBlocksThatHearFromFewAreWithinTheLimits) {
  std::vector<Ops> blocks(4000);
  blocks[0] = {move("cpkt", {local('i', "0")}, {local('s', "0")})};
  for (std::size_t block = 1; block < blocks.size(); ++block) {
    blocks[block] = {move("upkt", {local('s', "0")}, {local('s', "1")})};
  }
  EXPECT_EQ(load("test", blocks).plan.workers, 4000);
}

TEST(Import, CountersMustEndAndBalance) {
  EXPECT_THAT(verdict("test", {{sync("wait"), sync("signal")}}), HasSubstr(": deadlock:"));
  EXPECT_THAT(verdict("test", {{sync("signal", 0), sync("wait", 1)}}), HasSubstr(": deadlock:"));
  EXPECT_THAT(verdict("test", {{sync("signal")}}), HasSubstr("1 signals and 0 waits"));
}

TEST(Import, ABadOpIsNamedByItsPlace) {
  const auto error_in = [](const std::string& op) { return verdict("test", {{sync("nop"), op}}); };
  EXPECT_THAT(error_in(sync("wait", 2)),
              HasSubstr("m.json: gpus[0].threadblocks[0].ops[1].channel_ids[0] is 2"));
  EXPECT_THAT(error_in(sync("jump")), HasSubstr("'jump', which is no known op"));
  EXPECT_THAT(error_in(move("copy", {}, {local('o', "0")})), HasSubstr("src_buff has 0 operands"));
  EXPECT_THAT(error_in(move("copy", {local('i', "0", 2)}, {local('o', "0")})), HasSubstr("must be equal"));
  EXPECT_THAT(error_in(move("cpkt", {local('i', "0")}, {local('o', "0")})), HasSubstr("must be in scratch"));
  EXPECT_THAT(error_in(move("copy", {local('i', "2")}, {local('o', "0")})),
              HasSubstr("bounds: gpus[0].threadblocks[0].ops[1].src_buff[0] has index 2"));
}

}  // namespace
}  // namespace peerloom::plan
