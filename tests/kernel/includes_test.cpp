#include <gmock/gmock.h>

#include "kernel/directives.hpp"
#include "kernel/fakes.hpp"

namespace peerloom::kernel {
namespace {

using test::write_file;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Directives, AreFoundHoweverTheyAreWritten) {
  EXPECT_THAT(
      inclusions_in("#include \"a.h\"\n  #  include<b//c.h> // why\r\n#/**/include /*\n*/ \\\n\"d.h\""),
      ElementsAre(Inclusion{"a.h", true}, Inclusion{"b//c.h", false}, Inclusion{"d.h", true}));
  EXPECT_THAT(inclusions_in("#if __has_include(<a.h>)\n#include_next <b.h>\n#else\n#include NAME\n#endif"),
              ElementsAre(Inclusion{"a.h"}, Inclusion{.name = "b.h", .next = true}, Inclusion{}));
  EXPECT_THAT(inclusions_in("char a = '\"', b[] = \"/*\\\"\"; int c = 1'000; auto d = R\"x(\n/*)\")x\";\n"
                            "#error don't\n#include <a.h>\n/* */"),
              ElementsAre(Inclusion{"a.h"}));
}

TEST(Directives, AreNotFoundInCommentsOrStrings) {
  EXPECT_THAT(inclusions_in("// #include A\n/*\n#include B\n*/ \"#include C\" R\"(\n#include D\n)\" include"),
              IsEmpty());
  for (const char* cut : {"/*", "\"\\", "R\"", "'", "\\", "#"}) EXPECT_THAT(inclusions_in(cut), IsEmpty());
}

class Headers : public CacheTest {
 protected:
  Headers() {
    source.text = "#include <outer.h>";
    source.include_dirs = {folder / "first", folder / "second"};
    write_file(folder / "second/outer.h", "#include \"sub/middle.h\"");
    write_file(folder / "second/sub/middle.h", "#include \"../sub/inner.h\"");
    write_file(folder / "second/sub/inner.h", "#include \"../outer.h\"\nint a;");
  }

  void expect_miss_after(const std::string& path, const std::string& text) {
    build();
    EXPECT_EQ(build().origin, Origin::bundle);
    write_file(folder / path, text);
    EXPECT_EQ(build().origin, Origin::compiler) << path;
    EXPECT_EQ(origin_after_restart(), Origin::disk);
  }
};

TEST_F(Headers, AChangeDeepDownIsAMissEvenAtOnceAndAtTheSameSize) {
  for (const std::string name : {"b", "c", "d"})
    expect_miss_after("second/sub/inner.h", "#include \"../outer.h\"\nint " + name + ";");
}

TEST_F(Headers, ANewFileThatHidesAnotherIsAMiss) { expect_miss_after("first/outer.h", ""); }

TEST_F(Headers, ThoseThatOptionsOrGivenHeadersNameCountToo) {
  source.options = {"-I" + folder / "a", "-isystem", folder / "b", "--pre-include=" + folder / "forced.h"};
  source.headers = {{"given.h", "#include <x.h>"}};
  for (const char* path : {"a/x.h", "b/x.h", "forced.h"}) expect_miss_after(path, "");
}

TEST_F(Headers, ThoseOfAnOptionWithBlanksAroundItCountToo) {
  source.text = "#include <x.h>";
  source.options = {" -I" + folder / "a", "-I" + folder / "b" + " "};
  for (const char* path : {"b/x.h", "a/x.h"}) expect_miss_after(path, "");
}

TEST_F(Headers, OneThatAGivenHeaderWrapsCountsToo) {
  source.headers = {{"outer.h", "#include_next <outer.h>"}};
  expect_miss_after("second/outer.h", "");
}

TEST_F(Headers, OneThatIsNotIncludedOrOnlyTouchedIsNoMiss) {
  build();
  write_file(folder / "first/unused.h", "");
  EXPECT_EQ(build().origin, Origin::bundle);
  write_file(folder / "second/outer.h", "#include \"sub/middle.h\"");
  build();
  EXPECT_EQ(compiler.compilations, 1);
  EXPECT_EQ(devices[0].loads, 1);
}

TEST_F(Headers, OneThatChangesDuringTheCompilationLeavesNoEntry) {
  compiler.meanwhile = [&] { write_file(folder / "second/sub/inner.h", "int b;"); };
  build();
  EXPECT_THAT(DiskCache(settings).list(), IsEmpty());
}

TEST_F(Headers, OneThatAMacroNamesIsNeverTakenFromTheCache) {
  write_file(folder / "second/sub/inner.h", "#include CONFIGURATION");
  EXPECT_EQ(build().origin, Origin::compiler);
  EXPECT_EQ(build({0, 1}).origin, Origin::compiler);
  EXPECT_EQ(compiler.compilations, 2);
}

}  // namespace
}  // namespace peerloom::kernel
