#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "kernel/fakes.hpp"
#include "support/scoped_variable.hpp"

namespace peerloom::kernel {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

/// A child process, which exits with what `body` returns.
class Child {
 public:
  explicit Child(const std::function<int()>& body) : id_(::fork()) {
    if (id_ != 0) return;
    try {
      ::_exit(body());
    } catch (...) {
      ::_exit(99);
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  int wait() {
    int status = 0;
    ::waitpid(std::exchange(id_, -1), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  void kill() {
    if (id_ > 0 && ::kill(id_, SIGKILL) == 0) wait();
  }

 private:
  pid_t id_;
};

class Disk : public CacheTest {
 protected:
  std::vector<fs::path> files() const { return {fs::directory_iterator(settings.cache_dir), {}}; }
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const auto& entry : DiskCache(settings).list())
      all.push_back(entry.label ? entry.label->name : "damaged");
    return all;
  }
  int build_as_child() { return static_cast<int>(build().origin); }
  void await_file(const std::string& name) const {
    for (int tries = 0; tries < 10'000 && !fs::exists(folder / name); ++tries)
      std::this_thread::sleep_for(1ms);
  }
};

TEST_F(Disk, AnEntryOutlivesItsProcessAndIsPrivate) {
  const mode_t mask = ::umask(0);
  const backend::Binary made = build().codes()[0]->binary();
  ::umask(mask);
  restart();
  EXPECT_EQ(build().codes()[0]->binary(), made);
  EXPECT_EQ(compiler.compilations, 1);
  ASSERT_EQ(files().size(), 1);
  EXPECT_EQ(fs::status(settings.cache_dir).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(files()[0]).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Disk, AnEntryThatIsCutOrChangedAnywhereIsRebuilt) {
  build();
  const std::string path = files().at(0);
  const std::string whole = test::read_file(path);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x10;
    for (const std::string& damaged : {whole.substr(0, at), changed}) {
      test::write_file(path, damaged);
      ASSERT_THAT(names(), ElementsAre("damaged"));
      ASSERT_EQ(origin_after_restart(), Origin::compiler) << at;
      ASSERT_EQ(test::read_file(path), whole);
    }
  }
}

TEST_F(Disk, AnEntryOfAnotherKeyOrThatOthersCouldWriteIsNotUsed) {
  build();
  const fs::path first = files().at(0);
  source.text = "other";
  build();
  const fs::path second = files().at(files()[0] == first ? 1 : 0);
  fs::rename(first, second);
  EXPECT_EQ(origin_after_restart(), Origin::compiler);
  fs::permissions(second, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(origin_after_restart(), Origin::compiler);
  EXPECT_EQ(origin_after_restart(), Origin::disk);
}

TEST_F(Disk, TheLeastRecentlyUsedGoFirst) {
  settings.cache_bytes = 35'000;
  const auto use = [&](const char* name, std::size_t bytes = 10'000) {
    source = {.name = name, .text = std::string(bytes, 'x')};
    origin_after_restart();
  };
  for (const char* name : {"a", "b", "c", "a", "d"}) use(name);
  EXPECT_THAT(names(), ElementsAre("d", "a", "c"));
  use("too large", 40'000);
  EXPECT_THAT(names(), ElementsAre("d", "a", "c"));
}

TEST_F(Disk, ASizeOfZeroKeepsNothing) {
  settings.cache_bytes = 0;
  build();
  EXPECT_FALSE(fs::exists(settings.cache_dir));
}

TEST_F(Disk, ClearingLeavesOtherFiles) {
  build();
  test::write_file(settings.cache_dir + "/notes.kernel", "mine");
  test::write_file(settings.cache_dir + "/" + Digest{}.hex() + ".partial-abcdef", "left by a killed process");
  EXPECT_EQ(DiskCache(settings).clear(), 1);
  EXPECT_THAT(files(), ElementsAre(settings.cache_dir + "/notes.kernel"));
}

TEST_F(Disk, AFolderThatCannotBeMadeIsDoneWithout) {
  test::write_file(settings.cache_dir, "a file");
  EXPECT_EQ(build().origin, Origin::compiler);
  EXPECT_EQ(origin_after_restart(), Origin::compiler);
}

TEST_F(Disk, AReadOnlyFolderStillServesAndCompilingGoesOn) {
  build();
  fs::permissions(files().at(0), fs::perms(0444));
  fs::permissions(settings.cache_dir, fs::perms(0555));
  fs::permissions(folder / ".", fs::perms(0755));
  Child user([&] {
    // Root may write anywhere.
    if (::geteuid() == 0 && ::seteuid(65534) != 0) return 1;
    if (origin_after_restart() != Origin::disk) return 2;
    source.text = "other";
    return build().origin == Origin::compiler ? 0 : 3;
  });
  EXPECT_EQ(user.wait(), 0);
  EXPECT_EQ(files().size(), 1);
  fs::permissions(settings.cache_dir, fs::perms::owner_all);
}

TEST_F(Disk, AFullFolderKeepsNoPartOfAnEntry) {
  Child cramped([&] {
    const rlimit room{50, 50};
    std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &room);
    return build_as_child();
  });
  EXPECT_EQ(cramped.wait(), static_cast<int>(Origin::compiler));
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(Disk, OfEightProcessesOneCompiles) {
  compiler.meanwhile = [] { std::this_thread::sleep_for(200ms); };
  std::deque<Child> ranks;
  for (int rank = 0; rank < 8; ++rank) ranks.emplace_back([&] { return build_as_child(); });
  std::deque<Origin> origins;
  for (Child& rank : ranks) origins.push_back(static_cast<Origin>(rank.wait()));
  EXPECT_EQ(std::ranges::count(origins, Origin::compiler), 1);
  EXPECT_EQ(std::ranges::count(origins, Origin::disk), 7);
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Disk, OfEightProcessesOneTranslatesToNativeCode) {
  devices[0].driver = "driver";
  devices[0].meanwhile = [] { std::this_thread::sleep_for(200ms); };
  std::deque<Child> ranks;
  for (int rank = 0; rank < 8; ++rank) {
    ranks.emplace_back([&] {
      build();
      return devices[0].translations;
    });
  }
  std::deque<int> translations;
  for (Child& rank : ranks) translations.push_back(rank.wait());
  EXPECT_THAT(translations, testing::UnorderedElementsAre(1, 0, 0, 0, 0, 0, 0, 0));
}

TEST_F(Disk, TheDeathOfTheCompilingProcessStrandsNobodyThoughItsChildLivesOn) {
  Child first([&] {
    compiler.meanwhile = [&] {
      const Child loader([&] {
        test::write_file(folder / "compiling", "");
        while (fs::exists(folder / "compiling")) std::this_thread::sleep_for(10ms);
        return 0;
      });
      ::pause();
    };
    return build_as_child();
  });
  await_file("compiling");
  std::deque<Child> ranks;
  for (int rank = 0; rank < 7; ++rank) ranks.emplace_back([&] { return build_as_child(); });
  std::this_thread::sleep_for(100ms);
  EXPECT_THAT(names(), IsEmpty());

  const auto death = std::chrono::steady_clock::now();
  first.kill();
  std::deque<Origin> origins;
  for (Child& rank : ranks) origins.push_back(static_cast<Origin>(rank.wait()));
  EXPECT_LT(std::chrono::steady_clock::now() - death, 10s);
  EXPECT_EQ(std::ranges::count(origins, Origin::compiler), 1);
  EXPECT_EQ(std::ranges::count(origins, Origin::disk), 6);
}

TEST_F(Disk, AProcessThatHangsIsNotWaitedForPastTheTimeout) {
  const Child stuck([&] {
    compiler.meanwhile = [&] {
      test::write_file(folder / "compiling", "");
      ::pause();
    };
    return build_as_child();
  });
  await_file("compiling");
  settings.timeout = 100ms;
  EXPECT_EQ(build().origin, Origin::compiler);
}

TEST_F(Disk, TheFolderComesFromTheOptionOrTheVariableOrXdgOrHome) {
  Child with_own_environment([] {
    ::clearenv();
    std::string seen = resolve({}).cache_dir;
    for (const auto& [name, value] :
         {std::pair("HOME", "/home"), std::pair("XDG_CACHE_HOME", "relative"),
          std::pair("XDG_CACHE_HOME", "/xdg"), std::pair("PEERLOOM_CACHE_DIR", "/own")}) {
      ::setenv(name, value, 1);
      seen += resolve({}).cache_dir + " ";
    }
    seen += resolve({.cache_dir = "/given"}).cache_dir;
    return seen == "/home/.cache/peerloom /home/.cache/peerloom /xdg/peerloom /own /given" ? 0 : 1;
  });
  EXPECT_EQ(with_own_environment.wait(), 0);
  EXPECT_THROW(resolve({.cache_dir = ""}), InvalidArgument);
  const test::ScopedVariable size("PEERLOOM_CACHE_BYTES", "1G");
  EXPECT_EQ(resolve({}).cache_bytes, std::size_t{1} << 30);
  const test::ScopedVariable no_size("PEERLOOM_CACHE_BYTES", "much");
  EXPECT_THROW(resolve({}), InvalidArgument);
}

}  // namespace
}  // namespace peerloom::kernel
