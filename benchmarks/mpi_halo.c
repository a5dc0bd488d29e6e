// Times a periodic halo exchange by MPI_Sendrecv with subarray types, on the float32 tensors of `peerloom
// bench halo`. The arguments are the bytes of a face that lie together, or 0 for all, and BYTES:CALLS for
// each face.

#include "mpi_timing.h"

enum { rows = 8 };  // with the two halos

static size_t longest_run;

static float value_of(int rank, size_t index, int round) {
  return (float)(((uint32_t)index + 1) * 2654435761U * (uint32_t)(2 * rank + 131 * round + 1) >> 12);
}

static MPI_Datatype row_type(size_t runs, size_t run, int row) {
  MPI_Datatype type;
  const int whole[] = {(int)runs, rows, (int)run};
  const int part[] = {(int)runs, 1, (int)run};
  const int start[] = {0, row, 0};
  MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_FLOAT, &type);
  MPI_Type_commit(&type);
  return type;
}

static long time_calls(Job* job, size_t count, int round, int calls, double* times_us) {
  const size_t run = longest_run != 0 && longest_run < count ? longest_run : count;
  const size_t runs = count / run;
  const int before = (job->rank + job->size - 1) % job->size;
  const int after = (job->rank + 1) % job->size;
  float* tensor = aligned_alloc(4096, (rows * count * sizeof(float) / 4096 + 1) * 4096);
  float* spare = malloc(count * sizeof(float));
  if (tensor == NULL || spare == NULL) MPI_Abort(MPI_COMM_WORLD, 1);
  for (size_t i = 0; i < rows * count; ++i) tensor[i] = value_of(job->rank, i, round);
  MPI_Datatype types[rows];
  for (int row = 0; row < rows; ++row) types[row] = row_type(runs, run, row);

  for (int call = 0; call < calls; ++call) {
    // The edges are rewritten, as Peerloom's are.
    for (int row = rows - 2; row > 0; row -= rows - 3) {
      for (size_t i = 0; i < runs; ++i)
        memcpy(spare + i * run, tensor + (i * rows + row) * run, run * sizeof(float));
      for (size_t i = 0; i < runs; ++i)
        memcpy(tensor + (i * rows + row) * run, spare + i * run, run * sizeof(float));
    }
    line_up(job);
    const int64_t start = now_ns();
    MPI_Sendrecv(tensor, 1, types[rows - 2], after, 0, tensor, 1, types[0], before, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(tensor, 1, types[1], before, 1, tensor, 1, types[rows - 1], after, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    times_us[call] = (double)(now_ns() - start) / 1e3;
  }

  long wrong = 0;
  for (size_t i = 0; i < rows * count; ++i) {
    const size_t row = i / run % rows;
    wrong += tensor[i] != (row == 0          ? value_of(before, i + (rows - 2) * run, round)
                           : row == rows - 1 ? value_of(after, i - (rows - 2) * run, round)
                                             : value_of(job->rank, i, round));
  }
  for (int row = 0; row < rows; ++row) MPI_Type_free(&types[row]);
  free(tensor);
  free(spare);
  return wrong;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc < 2 || sscanf(argv[1], "%zu", &longest_run) != 1) {
    fputs("usage: mpi_halo RUN_BYTES BYTES:CALLS...\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  longest_run /= sizeof(float);
  return run_job(time_calls, argc, argv);
}
