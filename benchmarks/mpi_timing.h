// What the MPI benchmarks share: they pin, line up, time and print as `peerloom bench` does on the CPU.

#pragma once

#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
  _Alignas(128) atomic_ulong arrivals;
} Line;

typedef struct {
  int rank;
  int size;
  Line* lines;  // one for each rank, or null where ranks outnumber cores or span hosts
  unsigned long meetings;
} Job;

/// Pins each rank to one of the cores that it may use, if there are enough of them.
static int pin(int rank, int size) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < size) return 0;
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed) || seen++ != rank) continue;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    return sched_setaffinity(0, sizeof own, &own) == 0;
  }
  return 0;
}

static int on_one_host(const Job* job) {
  MPI_Comm host;
  int ranks = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &ranks);
  MPI_Comm_free(&host);
  return ranks == job->size;
}

static Line* share_lines(const Job* job, MPI_Win* window) {
  char* memory = NULL;
  MPI_Aint bytes = job->rank == 0 ? (MPI_Aint)((job->size + 1) * sizeof(Line)) : 0;
  int unit = 0;
  MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, window);
  MPI_Win_shared_query(*window, 0, &bytes, &unit, &memory);
  Line* lines = (Line*)(memory + -(uintptr_t)memory % sizeof(Line));
  atomic_store(&lines[job->rank].arrivals, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  return lines;
}

static void line_up(Job* job) {
  if (job->lines == NULL) {
    MPI_Barrier(MPI_COMM_WORLD);
    return;
  }
  atomic_store_explicit(&job->lines[job->rank].arrivals, ++job->meetings, memory_order_release);
  for (int peer = 0; peer < job->size; ++peer) {
    while (atomic_load_explicit(&job->lines[peer].arrivals, memory_order_acquire) < job->meetings) continue;
  }
}

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int compare(const void* left, const void* right) {
  const double difference = *(const double*)left - *(const double*)right;
  return difference < 0 ? -1 : difference > 0;
}

/// Makes `calls` timed calls on the data of `round`, and returns how many elements the last one got wrong.
typedef long TimeCalls(Job* job, size_t count, int round, int calls, double* times_us);

static void print_row(Job* job, TimeCalls* time_calls, size_t bytes, int calls) {
  double* times_us = calloc((size_t)calls, sizeof(double));
  if (times_us == NULL) MPI_Abort(MPI_COMM_WORLD, 1);
  long wrong = time_calls(job, bytes / sizeof(float), 0, 1, times_us);
  wrong += time_calls(job, bytes / sizeof(float), 1, calls, times_us);
  MPI_Allreduce(MPI_IN_PLACE, times_us, calls, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  qsort(times_us, (size_t)calls, sizeof(double), compare);
  if (job->rank == 0)
    printf("{\"bytes\": %zu, \"time_us\": %.4f, \"wrong\": %ld}", bytes, times_us[calls / 2], wrong);
  free(times_us);
}

/// Prints a row for each argument from the second on, and finalises MPI.
static int run_job(TimeCalls* time_calls, int argc, char** argv) {
  Job job = {0};
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.size);
  MPI_Win window;
  Line* lines = on_one_host(&job) ? share_lines(&job, &window) : NULL;
  int pinned = pin(job.rank, job.size);
  MPI_Allreduce(MPI_IN_PLACE, &pinned, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (pinned) job.lines = lines;

  if (job.rank == 0)
    printf("{\"ranks\": %d, \"pinned\": %s, \"rows\": [", job.size, pinned ? "true" : "false");
  for (int i = 2; i < argc; ++i) {
    size_t bytes = 0;
    int calls = 0;
    if (sscanf(argv[i], "%zu:%d", &bytes, &calls) != 2 || calls < 1) {
      fprintf(stderr, "'%s' is not BYTES:CALLS\n", argv[i]);
      MPI_Abort(MPI_COMM_WORLD, 2);
    }
    if (job.rank == 0 && i > 2) printf(", ");
    print_row(&job, time_calls, bytes, calls);
  }
  if (job.rank == 0) printf("]}\n");
  if (lines != NULL) MPI_Win_free(&window);
  MPI_Finalize();
  return 0;
}
