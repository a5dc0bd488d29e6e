#pragma once

#include "plan/program.hpp"

/// The built-in programs, one to a file. The catalog says how each is lowered.
namespace peerloom::algorithms {

plan::Program all_reduce_one_shot(int ranks);
plan::Program all_reduce_two_shot(int ranks);
plan::Program all_reduce_direct(int ranks);
plan::Program all_gather_one_shot(int ranks);
plan::Program all_gather_direct(int ranks);
plan::Program reduce_scatter_one_shot(int ranks);
plan::Program reduce_scatter_direct(int ranks);

}  // namespace peerloom::algorithms
