// A rank that does nothing but join a group and meet, for the tests of start-up and of faults.
//
// Usage: hosts_member environment | mpi-first | mpi-last | (store | id | id-for-hosts) FOLDER
//                     [(busy | idle) FILE]
//
// With a FILE it stays until that exists, meeting its peers all the while or not at all.

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <thread>

#include "group/hosts/connection.hpp"
#include "group/invitation.hpp"
#include "support/folder_store.hpp"

namespace peerloom::group {
namespace {

constexpr Call meeting{.kind = Call::Kind::meet};

using Arguments = std::deque<std::string>;

std::string next(Arguments& arguments) {
  if (arguments.empty()) throw InvalidArgument("an argument is missing");
  std::string first = std::move(arguments.front());
  arguments.pop_front();
  return first;
}

void say(const std::string& line) {
  std::fputs((line + "\n").c_str(), stdout);
  std::fflush(stdout);
}

int number_in(const char* variable) { return std::stoi(read_variable(variable).value_or("")); }

/// Calls Open MPI, as a program that is linked to it would.
template <class... Parameters>
void call_mpi(const char* name, Parameters... parameters) {
  void* const library = ::dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr ||
      reinterpret_cast<int (*)(Parameters...)>(::dlsym(library, name))(parameters...) != 0) {
    throw Error(fmt::format("{} failed", name));
  }
}

Invitation invite(const std::string& way, Store* store, const Settings& settings) {
  if (store == nullptr) return Invitation::from_environment(settings);
  const int rank = number_in("RANK");
  const int size = number_in("WORLD_SIZE");
  if (way == "store") return Invitation::from_store(*store, rank, size, settings);
  Id id = way == "id" ? Id::create() : Id::create_for_hosts();
  const std::string text =
      store->all_gather(rank, size, std::string(bytes_in(id)), std::chrono::minutes(1)).front();
  std::memcpy(id.bytes.data(), text.data(), sizeof id);
  return Invitation::from_id(id, rank, size, settings);
}

std::unique_ptr<Member> join(const Invitation& invitation, const Settings& settings) {
  return std::make_unique<Member>(invitation.id, invitation.position, settings);
}

void stay(Member& member, bool busy, const std::string& file) {
  for (bool over = false; !over; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    member.check();
    over = std::filesystem::exists(file);
    if (busy) over = member.gather(meeting, static_cast<int>(over)).front() != 0;
  }
}

void run(Arguments arguments) {
  const Settings settings = resolve({});
  const std::string way = next(arguments);
  std::unique_ptr<Store> store;
  if (way == "store" || way.starts_with("id")) store = std::make_unique<test::FolderStore>(next(arguments));
  if (way == "mpi-first") call_mpi("MPI_Init", nullptr, nullptr);
  // Twice, since nothing of one start-up may be in the way of the next.
  join(invite(way, store.get(), settings), settings)->meet(meeting);
  const std::unique_ptr<Member> member = join(invite(way, store.get(), settings), settings);
  if (way == "mpi-last") call_mpi("MPI_Init", nullptr, nullptr);

  const std::optional<Invitation> half = Invitation::split(*member, member->rank() % 2, 0);
  if (!half) throw Error("no subgroup");
  const std::vector<int> mates = join(*half, settings)->gather(meeting, member->rank());
  member->meet(meeting);
  say(fmt::format(R"({{"rank": {}, "pid": {}, "local_rank": {}, "hosts": {}, "mates": {}}})", member->rank(),
                  ::getpid(), member->local_rank(), member->hosts(), mates));

  if (!arguments.empty()) {
    const bool busy = next(arguments) == "busy";
    stay(*member, busy, next(arguments));
  }
  member->meet(meeting);
  if (way.starts_with("mpi")) call_mpi("MPI_Finalize");
}

}  // namespace
}  // namespace peerloom::group

int main(int count, char** arguments) {
  try {
    peerloom::group::run({arguments + 1, arguments + count});
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    peerloom::group::say(std::string("error: ") + error.what());
    return EXIT_FAILURE;
  }
}
