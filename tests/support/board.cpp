#include "support/board.hpp"

#include <sys/mman.h>

#include <new>

#include "base/text.hpp"

namespace peerloom::test {
namespace {

void* map_board(const Descriptor& file) {
  if (::ftruncate(file.get(), sizeof(Board)) != 0) throw_errno("cannot size the board");
  void* memory = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw_errno("cannot map the board");
  return memory;
}

}  // namespace

SharedBoard::SharedBoard()
    : file_(::memfd_create("board", MFD_CLOEXEC)), board_(new(map_board(file_)) Board) {}

SharedBoard::SharedBoard(Descriptor file)
    : file_(std::move(file)), board_(static_cast<Board*>(map_board(file_))) {}

SharedBoard::~SharedBoard() { ::munmap(board_, sizeof(Board)); }

}  // namespace peerloom::test
