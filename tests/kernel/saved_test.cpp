#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernel/bundle.hpp"
#include "kernel/format.hpp"
#include "support/temporary_folder.hpp"

namespace peerloom::kernel {
namespace {

using Kind = backend::Parameter::Kind;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Format version_1{"a saved bundle", "PLMBUNDL", 1};

std::string sample() { return test::read_file(PEERLOOM_SOURCE_DIR "/tests/kernel/samples/version_1.bundle"); }

std::string fault_of(const std::string& bytes) {
  try {
    Bundle::from_bytes(bytes);
  } catch (const InvalidArgument& error) {
    return error.what();
  }
  return "";
}

TEST(Saved, Version1IsReadAndWrittenAsItWas) {
  const Bundle bundle = Bundle::from_bytes(sample());
  EXPECT_EQ(bundle.build->backend, Backend::cuda);
  EXPECT_EQ(bundle.build->name, "fill.cu");
  ASSERT_EQ(bundle.codes().size(), 1);
  const Code& code = *bundle.codes()[0];
  EXPECT_EQ(code.target(), "compute_80");
  EXPECT_THAT(code.binary().code, HasSubstr(".entry fill("));
  EXPECT_THAT(code.binary().kernels,
              ElementsAre(backend::Signature{"fill", "fill", {{8, Kind::word}, {4, Kind::real}}}));
  EXPECT_EQ(bundle.to_bytes(), sample());
}

TEST(Saved, EveryCutAndEveryChangedByteIsFound) {
  const std::string whole = sample();
  ASSERT_GT(whole.size(), 100);
  for (std::size_t at = 1; at < whole.size(); ++at) {
    ASSERT_THAT(fault_of(whole.substr(0, at)), HasSubstr("cut short")) << at;
    std::string changed = whole;
    changed[at] ^= 1;
    ASSERT_THAT(fault_of(changed), HasSubstr(at < 20 ? "it " : "checksum")) << at;
  }
  EXPECT_THAT(fault_of(whole + "\n"), HasSubstr("damaged"));
  EXPECT_THAT(fault_of(""), HasSubstr("not a saved bundle"));
  EXPECT_THAT(fault_of("\177ELF"), HasSubstr("not a saved bundle"));
}

TEST(Saved, ALaterVersionIsNamed) {
  EXPECT_THAT(fault_of(Writer().seal({"", "PLMBUNDL", 2})),
              HasSubstr("version 2, and this Peerloom reads version 1"));
}

TEST(Saved, ARightChecksumDoesNotExcuseWrongFields) {
  const auto head = [] { return Writer().text("cuda").text("name").text(""); };
  const auto binary = [&] { return head().number(1).text("sm_90").text("code").text(""); };
  EXPECT_THAT(fault_of(Writer().text("abacus").seal(version_1)), HasSubstr("abacus"));
  EXPECT_THAT(fault_of(head().number(0).seal(version_1)), HasSubstr("no target"));
  EXPECT_THAT(fault_of(head().number(65).seal(version_1)), HasSubstr("65 targets, and the limit is 64"));
  EXPECT_THAT(fault_of(head().number(1).number(~0U).seal(version_1)), HasSubstr("past the end"));
  EXPECT_THAT(fault_of(binary().number(~0U).seal(version_1)), HasSubstr("kernels, and the limit"));
  EXPECT_THAT(fault_of(binary().number(1).text("k").text("k").number(1).number(4).number(9).seal(version_1)),
              HasSubstr("no known kind"));
  EXPECT_THAT(fault_of(binary().number(0).number(0).seal(version_1)), HasSubstr("follow the last field"));
  EXPECT_EQ(fault_of(binary().number(0).seal(version_1)), "");
}

}  // namespace
}  // namespace peerloom::kernel
