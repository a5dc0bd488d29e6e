// Times an MPI collective on float32 just as `peerloom bench` times its own on the CPU, and prints the same
// JSON rows. The arguments are the collective, as Peerloom spells it, and then BYTES:CALLS for each size.

#include "mpi_timing.h"

// Inputs repeat after this many elements, as Peerloom's do, so that rewriting them leaves the same in the
// cache.
enum { period = 93083 };

typedef enum { all_reduce, all_gather, reduce_scatter, all_to_all, collectives } Collective;
static const char* const names[] = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all"};

static Collective collective;

/// Small whole numbers, since MPI may add them in any order.
static float value_of(int rank, size_t index, int round) {
  return (float)(((uint32_t)(index % period + 1) * 2654435761U * (uint32_t)(2 * rank + 131 * round + 1)) >>
                 20);
}

/// `count` is that of the longer buffer.
static void run(const Job* job, const float* input, float* output, int count) {
  const int block = count / job->size;
  switch (collective) {
    case all_gather: MPI_Allgather(input, block, MPI_FLOAT, output, block, MPI_FLOAT, MPI_COMM_WORLD); break;
    case reduce_scatter:
      MPI_Reduce_scatter_block(input, output, block, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case all_to_all: MPI_Alltoall(input, block, MPI_FLOAT, output, block, MPI_FLOAT, MPI_COMM_WORLD); break;
    default: MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
}

static float expected(const Job* job, size_t count, size_t index, int round) {
  const size_t block = count / (size_t)job->size;
  const size_t own = (size_t)job->rank * block;
  if (collective == all_gather) return value_of((int)(index / block), index % block, round);
  if (collective == all_to_all) return value_of((int)(index / block), own + index % block, round);
  float sum = 0;
  for (int rank = 0; rank < job->size; ++rank)
    sum += value_of(rank, collective == reduce_scatter ? own + index : index, round);
  return sum;
}

static long time_calls(Job* job, size_t count, int round, int calls, double* times_us) {
  static float pattern[period];
  const size_t padded = (count * sizeof(float) / 4096 + 1) * 4096;
  float* input = aligned_alloc(4096, padded);
  float* output = aligned_alloc(4096, padded);
  if (input == NULL || output == NULL) MPI_Abort(MPI_COMM_WORLD, 1);
  for (size_t i = 0; i < period; ++i) pattern[i] = value_of(job->rank, i, round);
  memset(output, 0xff, padded);
  const size_t given = collective == all_gather ? count / (size_t)job->size : count;
  const size_t taken = collective == reduce_scatter ? count / (size_t)job->size : count;
  for (int call = 0; call < calls; ++call) {
    for (size_t at = 0; at < given; at += period) {
      memcpy(input + at, pattern, (given - at < period ? given - at : period) * sizeof(float));
    }
    line_up(job);
    const int64_t start = now_ns();
    run(job, input, output, (int)count);
    times_us[call] = (double)(now_ns() - start) / 1e3;
  }
  long wrong = 0;
  for (size_t i = 0; i < taken; ++i) wrong += output[i] != expected(job, count, i, round);
  free(input);
  free(output);
  return wrong;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  while (collective < collectives && (argc < 2 || strcmp(argv[1], names[collective]) != 0)) ++collective;
  if (collective == collectives) {
    fputs("usage: mpi_collectives all_reduce|all_gather|reduce_scatter|all_to_all BYTES:CALLS...\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  return run_job(time_calls, argc, argv);
}
