#pragma once

#include <functional>

#include "base/descriptor.hpp"

// A SHMEM library takes a second to start, and only under its launcher. So for its heap the launcher starts
// this program as N processes, with API_TESTS_PES naming an empty folder. Each goes through all the tests, as
// one rank of every job that has N ranks, and passes over the other jobs.
namespace peerloom::test {

struct Board;

bool runs_as_pe();
int own_pe();
int pe_count();

/// All PEs call it for each job. PE 0 makes and prepares the board, which stays in the folder as a file.
Descriptor share_board_among_pes(const std::function<void(Board&)>& prepare);

}  // namespace peerloom::test
