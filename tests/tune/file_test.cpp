#include "ops/tuning/file.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "peerloom/error.hpp"
#include "plan/verify.hpp"
#include "support/temporary_folder.hpp"

namespace peerloom::ops {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string sample() { return test::read_file(PEERLOOM_SOURCE_DIR "/tests/tune/samples/version_1.json"); }

TuningEntry entry(std::size_t least, std::size_t most, const std::string& algorithm,
                  const std::string& device = "A") {
  return {{{device, Backend::cpu, {2}}}, least, most, Recipe{Collective::all_reduce, algorithm}};
}

std::vector<std::string> ranges(const TuningFile& file) {
  std::vector<std::string> lines;
  for (const TuningEntry& one : file.entries()) {
    lines.push_back(std::to_string(one.min_bytes) + "-" + std::to_string(one.max_bytes) + " " +
                    (one.recipe ? one.recipe->label() : "default"));
  }
  return lines;
}

std::string refusal(const std::string& from, const std::string& to) {
  std::string text = sample();
  text.replace(text.find(from), from.size(), to);
  try {
    TuningFile::parse(text, "t.json");
  } catch (const InvalidArgument& error) {
    return error.what();
  }
  return "";
}

TEST(TuningFile, OfVersionOneLoadsAndSurvivesBeingWrittenAgain) {
  const TuningFile file = TuningFile::parse(sample(), "t.json");
  EXPECT_THAT(ranges(file), ElementsAre("16-2048 default", "2049-8192 mine [own]",
                                        "8193-8589934592 two_shot_staged (piece 32 KiB)",
                                        "1024-4096 staged (packets, 2 workers, 256 threads, 4 replicas)"));
  EXPECT_TRUE(plan::verify(*file.entries()[1].recipe.value_or(Recipe()).plan).sound());
  EXPECT_EQ(file.entries()[3].key.hardware, (Hardware{"NVIDIA H100", Backend::cuda, {8, 8}, 1}));
  const TuningFile again = TuningFile::parse(file.json(), "t.json");
  EXPECT_EQ(ranges(again), ranges(file));
  for (std::size_t i = 0; i < file.entries().size(); ++i) {
    EXPECT_EQ(again.entries().at(i).key, file.entries()[i].key);
    EXPECT_EQ(again.entries().at(i).recipe, file.entries()[i].recipe);
  }
}

TEST(TuningFile, LoadsAsWindowsEditorsSaveIt) {
  std::string crlf;
  for (const char c : sample()) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  std::string utf16 = "\xff\xfe";
  for (const char c : crlf) utf16 += {c, '\0'};
  for (const std::string& text : {crlf, "\xef\xbb\xbf" + crlf, utf16})
    EXPECT_EQ(TuningFile::parse(text, "t.json").json(), TuningFile::parse(sample(), "t.json").json());
}

TEST(TuningFile, ThatIsDamagedIsRefusedWithThePlace) {
  EXPECT_THAT(refusal("\"entries\":", "\"entries\""), HasSubstr("t.json: line 4, column 13"));
  EXPECT_THAT(refusal("\"version\": 1", "\"version\": 2"), HasSubstr("use a newer one"));
  EXPECT_THAT(refusal("peerloom-tuning", "peerloom-plan"), HasSubstr("is no tuning file"));
  EXPECT_THAT(refusal("two_shot_staged", "three_shot"),
              HasSubstr("entries[2].algorithm: 'three_shot' is not one of"));
  EXPECT_THAT(refusal("\"plan\": 0", "\"plan\": 1"),
              HasSubstr("entries[1].plan is 1, which is out of range"));
  EXPECT_THAT(refusal("2048", "8"), HasSubstr("entries[0].max_bytes is below min_bytes"));
  EXPECT_THAT(refusal("2049", "-1"), HasSubstr("entries[1].min_bytes is -1"));
  EXPECT_THAT(refusal("\"threads\": 256", "\"threads\": 9999"), HasSubstr("entries[3].threads is 9999"));
  EXPECT_THAT(refusal("\"copy\"", "\"move\""), HasSubstr("plans[0].steps[0][0].kind"));
}

TEST(TuningFile, GivesALaterEntryItsSizesAndKeepsTheRest) {
  TuningFile file;
  file.add(entry(0, 99, "ring"));
  file.add(entry(0, 99, "ring", "B"));
  file.add(entry(10, 19, "tree"));
  file.add(entry(20, 29, "tree"));
  file.add(entry(90, 200, "one_shot"));
  EXPECT_THAT(ranges(file),
              ElementsAre("0-9 ring", "10-29 tree", "30-89 ring", "90-200 one_shot", "0-99 ring"));
}

TEST(TuningFile, KeepsItsPermissionsInAMerge) {
  namespace fs = std::filesystem;
  const test::TemporaryFolder folder;
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  TuningFile::merge_into(folder / "t.json", std::array{entry(0, 1, "ring")});
  fs::permissions(folder / "t.json", own);
  TuningFile::merge_into(folder / "t.json", std::array{entry(2, 3, "tree")});
  EXPECT_EQ(fs::status(folder / "t.json").permissions(), own);
}

TEST(TuningFile, LosesNothingWhenManyWriteAtOnce) {
  const test::TemporaryFolder folder;
  {
    std::vector<std::jthread> writers;
    for (const char* device : {"A", "B", "C", "D"}) {
      writers.emplace_back([&, device] {
        for (std::size_t size = 0; size < 10; size += 2)
          TuningFile::merge_into(folder / "t.json", std::array{entry(size, size, "ring", device)});
      });
    }
  }
  EXPECT_EQ(TuningFile::parse(test::read_file(folder / "t.json"), "t.json").entries().size(), 20U);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 1);
}

}  // namespace
}  // namespace peerloom::ops
