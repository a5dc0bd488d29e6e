#include "support/pes.hpp"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/text.hpp"
#include "group/environment.hpp"
#include "support/board.hpp"
#include "support/job.hpp"

namespace peerloom::test {
namespace {

constexpr const char* pes_variable = "API_TESTS_PES";

const group::Launch& launch() {
  static const group::Launch own = group::read_launch();
  return own;
}

Descriptor open_file(const std::string& path, int flags) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | flags, 0600));
  if (!file) throw_errno("cannot open the job's board");
  return file;
}

}  // namespace

bool runs_as_pe() { return std::getenv(pes_variable) != nullptr; }
int own_pe() { return launch().rank; }
int pe_count() { return launch().size; }

Descriptor share_board_among_pes(const std::function<void(Board&)>& prepare) {
  static int jobs = 0;
  const char* const folder = std::getenv(pes_variable);
  const std::string path = std::filesystem::path(folder != nullptr ? folder : "") / std::to_string(jobs++);
  if (own_pe() == 0) {
    prepare(*SharedBoard(open_file(path + ".new", O_CREAT | O_EXCL)));  // A new board is all zeros.
    std::filesystem::rename(path + ".new", path);
  }
  eventually([&] { return std::filesystem::exists(path); }, std::chrono::seconds(120));
  return open_file(path, 0);
}

}  // namespace peerloom::test
