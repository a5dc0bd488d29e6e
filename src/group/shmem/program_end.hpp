#pragma once

namespace peerloom::group::shmem {

/// Makes `_end` mean the end of the program's data in the shared library that holds `address`, as it does
/// when the program links that library.
///
/// Open MPI takes all writable memory below `_end` for static variables. Loaded at run time it sees its own
/// `_end`, so it takes in thread stacks and malloc's arenas too. Their number differs between PEs, and its
/// start-up then writes out of bounds: https://github.com/open-mpi/ompi/issues/13621.
void bind_program_end(const void* address);

}  // namespace peerloom::group::shmem
