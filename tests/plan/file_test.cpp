#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "base/file.hpp"
#include "peerloom/error.hpp"
#include "plan/file/format.hpp"
#include "plan/file/load.hpp"

namespace peerloom::plan {
namespace {

using testing::HasSubstr;

std::string sample() { return read_file(PEERLOOM_SOURCE_DIR "/tests/plan/samples/version_1.json"); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

std::string error_in(const std::string& text) {
  try {
    parse_plan(text, "a.json");
  } catch (const InvalidArgument& error) {
    return error.what();
  }
  return "no error";
}

TEST(PlanFile, TheSampleOfVersion1StillLoadsAndVerifies) {
  const LoadedPlan loaded = parse_plan(sample(), "a.json");
  EXPECT_EQ(loaded.plan.collective, Collective::all_reduce);
  EXPECT_EQ(loaded.plan.steps[1][1].sources,
            (std::vector<Chunk>{{1, Buffer::packets, 0}, {1, Buffer::input, 0}}));
  EXPECT_TRUE(verify(loaded).sound());
}

TEST(PlanFile, EveryFieldComesBack) {
  Plan plan{.name = "a \"b\"\n\\ é",
            .split = 2,
            .workers = 3,
            .scratch_chunks = 4,
            .packet_chunks = 5,
            .flags = 6,
            .depth = 7,
            .steps = {{{.kind = Step::Kind::reduce,
                        .worker = 2,
                        .stage = 1,
                        .sources = {{1, Buffer::scratch, 3}},
                        .destinations = {{0, Buffer::output, 1}},
                        .extent = {1, Buffer::input, 1},
                        .completes = true},
                       {.kind = Step::Kind::wait, .flags = {{1, 5}}, .distance = 2}},
                      {}},
            .hosts = {0, 1},
            .modes = Modes::in_place};
  plan.custom = {"mine", 1, 1, {{1, std::nullopt}, {0, 1}}, {{{{1, Buffer::input, 0}}, {}}, {{}, {}}}};
  EXPECT_EQ(parse_plan(to_json(plan), "a.json").plan, plan);
}

TEST(PlanFile, HowItIsSavedMakesNoDifference) {
  const std::string text = sample();
  std::string crlf;
  std::string utf16 = "\xff\xfe";
  for (const char c : text) {
    crlf += c == '\n' ? "\r\n" : std::string(1, c);
    utf16 += {c, '\0'};
  }
  const std::string reordered =
      replaced(replaced(text, R"("version": 1,)", ""), "\n}", R"(, "version": 1.0})");
  const std::string extended = replaced(text, "{", R"({"gpus": [{"steps": null}], )");
  for (const std::string& variant : {"\xef\xbb\xbf" + text, crlf, utf16, reordered, extended}) {
    EXPECT_EQ(parse_plan(variant, "a.json").plan, parse_plan(text, "a.json").plan);
  }
}

TEST(PlanFile, ANewerVersionIsRefusedWhateverElseItHolds) {
  EXPECT_THAT(error_in(R"({"format": "peerloom-plan", "version": 2, "steps": 7})"),
              HasSubstr("a.json: version is 2, but this Peerloom reads plans up to version 1"));
}

TEST(PlanFile, ACutAnywhereNamesTheFileAndTheLine) {
  const std::string text = sample();
  for (std::size_t size = 1; size < text.rfind('}'); ++size) {
    EXPECT_THAT(error_in(text.substr(0, size)),
                testing::MatchesRegex("a.json: line [0-9]+, column [0-9]+: .*cut off"));
  }
  EXPECT_THAT(error_in(""), HasSubstr("empty"));
  EXPECT_THAT(error_in("{\n  \"a\": x}"), HasSubstr("a.json: line 2, column 8: not JSON"));
}

TEST(PlanFile, ABadValueIsNamedByItsPlace) {
  const auto error_with = [](std::string_view from, std::string_view to) {
    return error_in(replaced(sample(), from, to));
  };
  EXPECT_EQ(error_with(R"([1, "packets", 0])", R"([1, "packets", "0"])"),
            "a.json: steps[0][0].destinations[0][2] must be a whole number, not a string");
  EXPECT_THAT(error_with(R"("reduce")", R"("fold")"),
              HasSubstr("steps[0][1].kind: 'fold' is not one of copy"));
  EXPECT_THAT(error_with(R"("kind")", R"("sort")"), HasSubstr(R"(steps[0][0] lacks "kind")"));
  EXPECT_THAT(error_with(R"("split": 1)", R"("split": 1.5)"), HasSubstr("split must be a whole number"));
  EXPECT_THAT(error_with(R"("split": 1)", R"("split": 1, "split": 2)"), HasSubstr("split is given twice"));
  EXPECT_THAT(error_with(R"("split": 1)", R"("split": 4294967297)"), HasSubstr("limits 1 to 2097152"));
  EXPECT_THAT(error_in("{}"), HasSubstr("is no plan"));
}

TEST(PlanFile, LimitsAreRefusedBeforeTheRestIsRead) {
  EXPECT_THAT(error_in(std::string(100000, '[')), HasSubstr("limit of 64 levels"));
  std::string ranks = R"({"format": "peerloom-plan", "version": 1, "steps": [[])";
  for (int i = 0; i < 1024; ++i) ranks += ",[]";
  EXPECT_THAT(error_in(ranks + "]}"), HasSubstr("steps has 1025 entries, but the limit is 1024"));
  for (std::size_t i = 0; i < json::most_entries; ++i) ranks += ",0";
  EXPECT_THAT(error_in(ranks), HasSubstr("steps has more than the limit of 1048576 entries"));
}

TEST(PlanFile, WritingReplacesTheFileWholeAndLeavesNothingElse) {
  namespace fs = std::filesystem;
  std::string folder = testing::TempDir() + "plan-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const std::string path = folder + "/a.json";
  write_file(path, "old");
  fs::create_hard_link(path, folder + "/reader");
  fs::create_symlink(path, folder + "/link");
  write_file(folder + "/link", "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(read_file(folder + "/reader"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 3);
  EXPECT_THROW(write_file(folder + "/none/a.json", ""), InvalidArgument);
  fs::resize_file(path, most_file_bytes + 1);
  EXPECT_THROW(read_file(path), InvalidArgument);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace peerloom::plan
