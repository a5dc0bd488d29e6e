#include "backend/compiler.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "backend/sycl/compiler.hpp"
#include "backend/sycl/spirv.hpp"
#include "backend/sycl/workshop.hpp"
#include "support/scoped_variable.hpp"
#include "support/temporary_folder.hpp"
#include "sycl/kernels.hpp"

namespace peerloom::test {
namespace {

using backend::Parameter;
using backend::Signature;
using backend::sycl::portable_target;
using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;
using Kind = Parameter::Kind;

backend::Binary compile(const Source& source, const std::string& target = portable_target) {
  return backend::compiler(Backend::sycl).compile(source, target);
}

auto kernel(const char* name, const std::vector<Parameter>& parameters) {
  return AllOf(Field(&Signature::name, name), Field(&Signature::parameters, parameters));
}

TEST(SyclCompiler, TellsEachKernelsNameAndParameters) {
  Source source = kernels(R"(
    struct alignas(32) Wide { char tag; };
    struct Nested { char tag; struct { double x; int* p[3]; } inner; Wide wide; };
    struct [[gnu::packed]] Tight { char tag; int value; };
    using Real = float;
    extern "C" KERNEL plain(const float* p, short s, double d, bool b) {}
    namespace tools {
    KERNEL records(Nested nested, Tight tight) {}
    template <class T, int N> KERNEL scale(T* p, T factor) { p[N] *= factor; }
    })");
  source.instantiations = {"tools::scale<Real, 1 + 1>", "tools::scale<_Float16,2>"};
  EXPECT_THAT(
      compile(source).kernels,
      testing::UnorderedElementsAre(
          kernel("tools::scale<Real, 1 + 1>", {{8, Kind::pointer}, {4, Kind::real}}),
          kernel("tools::scale<_Float16,2>", {{8, Kind::pointer}, {2, Kind::real}}),
          kernel("plain", {{8, Kind::pointer}, {2, Kind::integer}, {8, Kind::real}, {1, Kind::integer}}),
          kernel("tools::records", {{96, Kind::record}, {5, Kind::record}})));
}

TEST(SyclCompiler, ReportsErrorsAgainstTheUsersOwnFiles) {
  const Source source{.name = "my \"own\" $(file).cpp",
                      .text = "#include \"parts/tile.hpp\"\n\nint late = absent;",
                      .headers = {{"parts/tile.hpp", "\nint early = missing;"}}};
  EXPECT_THAT([&] { compile(source); }, ThrowsMessage<CompileError>(AllOf(
                                            HasSubstr("\nparts/tile.hpp:2:"), Not(HasSubstr("peerloom-sycl")),
                                            HasSubstr("my \"own\" $(file).cpp:3:"))));
}

TEST(SyclCompiler, RefusesWhatItCannotMake) {
  EXPECT_THAT([] { compile(kernels(""), "sm_90"); },
              ThrowsMessage<InvalidArgument>(HasSubstr("spir64_x86_64")));
  EXPECT_THROW(compile({.headers = {{"../../outside.hpp", ""}}}), InvalidArgument);
  EXPECT_THAT(
      [] { compile({.text = "template <class T> void helper(T) {}", .instantiations = {"helper<int>"}}); },
      ThrowsMessage<CompileError>(HasSubstr("helper<int> in source is not a kernel")));
}

TEST(SyclCompiler, LeavesNoFileAndIgnoresTheEnvironmentsIncludePath) {
  const backend::sycl::Workshop elsewhere;
  const backend::sycl::Workshop temporary;
  elsewhere.write("stray.hpp", "");
  const ScopedVariable include_path("CPATH", elsewhere.folder().c_str());
  const ScopedVariable folder("TMPDIR", temporary.folder().c_str());
  Source source = kernels("#include <stray.hpp>\nKERNEL one() {}");
  EXPECT_THROW(compile(source), CompileError);
  source.include_dirs = {elsewhere.folder()};
  EXPECT_THAT(compile(source).kernels, ElementsAre(kernel("one", {})));
  EXPECT_TRUE(std::filesystem::is_empty(temporary.folder()));
}

TEST(SyclCompiler, SaysWhenItIsMissing) {
  EXPECT_THAT(backend::compiler(Backend::sycl).version(), HasSubstr("DPC++"));
  const ScopedVariable root("CMPLR_ROOT", "/nowhere");
  EXPECT_THAT([] { compile(kernels("")); }, ThrowsMessage<Unavailable>(HasSubstr("'/nowhere'")));
}

TEST(SyclCompiler, HasAnotherIdentityOnceItsFileHasChanged) {
  const TemporaryFolder folder;
  const ScopedVariable root("CMPLR_ROOT", (folder / ".").c_str());
  const auto identity_of = [&](const std::string& program) {
    write_file(folder / "bin/icpx", program);
    std::filesystem::permissions(folder / "bin/icpx", std::filesystem::perms::owner_all);
    return backend::compiler(Backend::sycl).identity();
  };
  const std::string first = identity_of("one");
  EXPECT_EQ(backend::compiler(Backend::sycl).identity(), first);
  EXPECT_NE(identity_of("another"), first);
}

TEST(Spirv, DamagedCodeIsRefusedOrRead) {
  const std::string code = compile(kernels("struct A { int* p[2]; }; KERNEL one(A a) { *a.p[1] = 1; }")).code;
  EXPECT_THROW(backend::sycl::entry_points("not SPIR-V, though long enough"), InvalidArgument);
  EXPECT_THROW(backend::sycl::entry_points(code.substr(0, code.size() / 2)), InvalidArgument);
  for (std::size_t at = 0; at < code.size(); ++at) {
    std::string damaged = code;
    damaged[at] = static_cast<char>(~damaged[at]);
    try {
      EXPECT_LE(backend::sycl::entry_points(damaged).size(), 2U);
    } catch (const InvalidArgument& error) {
      EXPECT_THAT(error.what(), HasSubstr("SPIR-V"));
    }
  }
}

}  // namespace
}  // namespace peerloom::test
