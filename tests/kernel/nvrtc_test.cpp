#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backend/cuda/compiler.hpp"
#include "kernel/cache.hpp"
#include "kernel/launch.hpp"
#include "support/temporary_folder.hpp"

namespace peerloom::kernel {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(CudaTargets, RunWhereTheToolkitSaysTheyDo) {
  using backend::cuda::serves;
  EXPECT_TRUE(serves("sm_80", "sm_86") && serves("sm_90a", "sm_90") && serves("sm_100f", "sm_103"));
  EXPECT_TRUE(serves("compute_80", "sm_120"));
  EXPECT_FALSE(serves("sm_86", "sm_80") || serves("sm_80", "sm_90") || serves("sm_100a", "sm_103"));
  EXPECT_FALSE(serves("compute_90", "sm_80") || serves("compute_90a", "sm_100") || serves("spir64", "sm_90"));
}

constexpr const char* kernels = R"(
struct Inner { char tag; double weight; };
struct Outer { Inner pair[2]; short last; };
extern "C" __global__ void none() {}
namespace tools {
__global__ void mixed(float* out, int count, float factor, Outer outer, bool flag) {}
template <class T, int N> __global__ void scale(T* data, T factor) {}
}
namespace { __global__ void unnamed(int) {} }
__global__ void twice(int) {}
__global__ void twice(double) {}
)";

struct Inner {
  char tag;
  double weight;
};
struct Outer {
  Inner pair[2];
  short last;
};

/// Needs NVRTC, and no GPU. The two targets have different code generators.
class Nvrtc : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      backend::compiler(Backend::cuda).identity();
    } catch (const Unavailable& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static Bundle build(const Source& source) {
    return Cache::of(Backend::cuda).build_for_targets(source, {GetParam()}, resolve({.cache_bytes = 0}));
  }
  static backend::Signature signature(const char* name) {
    const Bundle bundle = build({.text = kernels, .instantiations = {"tools::scale<double, 1 + 1>"}});
    return bundle.codes()[0]->binary().kernels[bundle.position_of(name, *bundle.codes()[0])];
  }
  static std::string fault_of(const char* name, Arguments arguments, const Grid& grid = {}) {
    try {
      check_launch(signature(name), grid, arguments.all());
    } catch (const InvalidArgument& error) {
      return error.what();
    }
    return "";
  }
};

TEST_P(Nvrtc, KernelsAreFoundByTheirNamesInTheSource) {
  EXPECT_EQ(signature("none").symbol, "none");
  EXPECT_EQ(signature("unnamed").parameters.size(), 1);
  EXPECT_EQ(signature("tools::mixed").parameters.size(), 5);
  EXPECT_EQ(signature("tools::scale<double,1+1>").parameters.at(1).bytes, sizeof(double));
  EXPECT_THAT(fault_of("mixed", {}), AllOf(HasSubstr("no kernel 'mixed'"), HasSubstr("tools::mixed")));
  EXPECT_THAT(fault_of("twice", {}), AllOf(HasSubstr("several kernels"), HasSubstr("_Z5twiced")));
  EXPECT_EQ(fault_of("_Z5twiced", {1.0}), "");
}

TEST_P(Nvrtc, ArgumentsAreCheckedByCountSizeAndKind) {
  float* const out = nullptr;
  const Outer outer{};
  const char* const mixed = "tools::mixed";
  EXPECT_EQ(fault_of("none", {}), "");
  EXPECT_EQ(fault_of(mixed, {out, 1, 2.0F, outer, true}), "");
  EXPECT_EQ(fault_of(mixed, {nullptr, 1U, 2.0F, Argument::of_bytes(&outer, sizeof outer), true}), "");
  EXPECT_EQ(fault_of(mixed, {out}), "kernel tools::mixed takes 5 arguments, and was given 1");
  EXPECT_EQ(
      fault_of(mixed, {out, 1, 2.0F, outer.pair[0], true}),
      "argument 4 of kernel tools::mixed is a struct of 16 bytes, but the kernel takes a struct of 40 bytes");
  EXPECT_THAT(fault_of(mixed, {out, 1L, 2.0F, outer, true}), HasSubstr("argument 2"));
  EXPECT_THAT(fault_of(mixed, {out, 1, 2, outer, true}),
              HasSubstr("is an integer of 4 bytes, but the kernel takes a float"));
  EXPECT_THAT(fault_of(mixed, {2.0, 1, 2.0F, outer, true}), HasSubstr("argument 1"));
  EXPECT_THAT(fault_of("none", {}, {1, 0}), HasSubstr("1 x 1 x 1 blocks of 0 x 1 x 1 threads"));
  EXPECT_THAT(fault_of("none", {}, {{1, -1}, 1}), HasSubstr("cannot run"));
}

TEST_P(Nvrtc, AnErrorNamesTheUsersFileAndLine) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "main.cu", "#include \"sub/a.h\"\n\n__device__ int y = lost;");
  test::write_file(folder / "sub/a.h", "#include \"b.h\"");
  test::write_file(folder / "sub/b.h", "\n__device__ int x = missing;");
  EXPECT_THAT([&] { build(Source::from_file(folder / "main.cu")); },
              ThrowsMessage<CompileError>(
                  AllOf(HasSubstr("main.cu(3)"), HasSubstr("sub/b.h(2)"), HasSubstr("missing"))));
  EXPECT_THAT([&] { build({.options = {"--no-such-option"}}); },
              ThrowsMessage<CompileError>(HasSubstr("no-such-option")));
  EXPECT_THAT([&] { build({.text = kernels, .instantiations = {"absent<int>"}}); },
              ThrowsMessage<CompileError>(HasSubstr("absent")));
}

TEST_P(Nvrtc, TextMayHaveAByteOrderMarkAndCarriageReturns) {
  const std::string mark = "\xEF\xBB\xBF";
  const Bundle bundle = build({.text = mark + "#include \"name.h\"\r\n__global__ void NAME() {}\r\n",
                               .headers = {{"name.h", mark + "#define NAME \\\r\n  marked\r\n"}}});
  EXPECT_EQ(bundle.codes()[0]->binary().kernels.at(0).name, "marked");
}

TEST_P(Nvrtc, AChangedHeaderGivesANewBinary) {
  const test::TemporaryFolder folder;
  const Source source{
      .text = "#include <size.h>\n#include \"given.h\"\n__global__ void k(Bytes<SIZE * FACTOR>) {}",
      .headers = {{"given.h", "template <int N> struct Bytes { char all[N]; };"}},
      .include_dirs = {folder / "."},
      .options = {"-DFACTOR=2", "--std=c++17"}};
  for (const int size : {3, 4}) {
    test::write_file(folder / "size.h", "#define SIZE " + std::to_string(size));
    EXPECT_EQ(build(source).codes()[0]->binary().kernels.at(0).parameters.at(0).bytes, 2 * size);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Nvrtc, testing::Values("sm_90", "sm_100"),
                         [](const auto& target) { return std::string(target.param); });

}  // namespace
}  // namespace peerloom::kernel
