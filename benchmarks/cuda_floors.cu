// What one GPU allows at best: a hand-written all-reduce of 1 KiB, and the rate of a plain copy.
// `cuda_floors RANKS` prints both as JSON. Ranks are threads, timed just as `peerloom bench` times them.

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr int count = 256;
constexpr int calls_per_replay = 200;
constexpr int replays = 9;

void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "cuda_floors: %s\n", cudaGetErrorString(result));
  std::_Exit(1);  // Unwinding would wait for the kernels of ranks that wait for this one.
}

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// All of one rank's device memory. A packet has a value in its lower half and the call's number above.
template <int Ranks>
struct Memory {
  unsigned long long packets[2][Ranks][count];
  float input[count];
  float output[count];
  unsigned calls;
};

template <int Ranks>
struct Peers {
  Memory<Ranks>* of[Ranks];
};

/// Each thread sends its element to every rank, and polls until it has every rank's. Calls alternate between
/// two sets of slots, since a peer can be one call ahead and no more.
template <int Ranks>
__global__ void all_reduce(Peers<Ranks> peers, Memory<Ranks>* own, int rank) {
  const unsigned call = own->calls + 1;
  const unsigned long long sent =
      static_cast<unsigned long long>(call) << 32 | __float_as_uint(own->input[threadIdx.x]);
#pragma unroll
  for (Memory<Ranks>* peer : peers.of) {
    asm volatile("st.volatile.global.u64 [%0], %1;"
                 :
                 : "l"(&peer->packets[call % 2][rank][threadIdx.x]), "l"(sent));
  }
  unsigned long long received[Ranks];
  for (bool missing = true; missing;) {
    missing = false;
#pragma unroll
    for (int peer = 0; peer < Ranks; ++peer) {
      asm volatile("ld.volatile.global.u64 %0, [%1];"
                   : "=l"(received[peer])
                   : "l"(&own->packets[call % 2][peer][threadIdx.x]));
      missing |= received[peer] >> 32 != call;
    }
  }
  float sum = 0;
#pragma unroll
  for (const unsigned long long packet : received) sum += __uint_as_float(static_cast<unsigned>(packet));
  own->output[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) own->calls = call;
}

float value_of(int rank, int index, int replay) {
  return static_cast<float>((rank + 1) * (index + replay) % 1009);
}

template <int Ranks>
class PacketBenchmark {
 public:
  PacketBenchmark() {
    for (int rank = 0; rank < Ranks; ++rank) {
      check(cudaMalloc(&peers_.of[rank], sizeof(Memory<Ranks>)));
      check(cudaMemset(peers_.of[rank], 0, sizeof(Memory<Ranks>)));
    }
    for (int rank = 0; rank < Ranks; ++rank) capture(rank);
    check(cudaDeviceSynchronize());
  }

  /// The median replay's time per call, on its slowest rank.
  double run() {
    std::vector<std::thread> threads;
    for (int rank = 0; rank < Ranks; ++rank) {
      threads.emplace_back([this, rank] {
        for (int index = 0; index <= replays; ++index) replay(rank, index);
      });
    }
    for (std::thread& thread : threads) thread.join();
    std::vector<double> slowest;
    // Replay 0 only warms up.
    for (int index = 1; index <= replays; ++index)
      slowest.push_back(*std::max_element(times_[index], times_[index] + Ranks));
    return median(slowest) / calls_per_replay;
  }

  int wrong() const { return wrong_; }

 private:
  void capture(int rank) {
    cudaStream_t& stream = streams_[rank];
    cudaGraph_t graph = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    for (int call = 0; call < calls_per_replay; ++call)
      all_reduce<<<1, count, 0, stream>>>(peers_, peers_.of[rank], rank);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&graphs_[rank], graph));
    check(cudaGraphUpload(graphs_[rank], stream));
  }

  /// Threads leave a barrier at different times, so they agree on a moment just after it.
  void line_up(int rank) {
    barrier_.arrive_and_wait();
    if (rank == 0) start_ = Clock::now() + std::chrono::milliseconds(1);
    barrier_.arrive_and_wait();
    while (Clock::now() < start_) continue;
  }

  void replay(int rank, int index) {
    float values[count];
    for (int i = 0; i < count; ++i) values[i] = value_of(rank, i, index);
    check(cudaMemcpyAsync(peers_.of[rank]->input, values, sizeof values, cudaMemcpyDefault, streams_[rank]));
    check(cudaStreamSynchronize(streams_[rank]));
    line_up(rank);
    const auto start = Clock::now();
    check(cudaGraphLaunch(graphs_[rank], streams_[rank]));
    check(cudaStreamSynchronize(streams_[rank]));
    times_[index][rank] = microseconds_since(start);
    barrier_.arrive_and_wait();
    check(cudaMemcpyAsync(values, peers_.of[rank]->output, sizeof values, cudaMemcpyDefault, streams_[rank]));
    check(cudaStreamSynchronize(streams_[rank]));
    for (int i = 0; i < count; ++i) {
      float sum = 0;
      for (int peer = 0; peer < Ranks; ++peer) sum += value_of(peer, i, index);
      if (values[i] != sum) ++wrong_;
    }
  }

  Peers<Ranks> peers_{};
  cudaStream_t streams_[Ranks]{};
  cudaGraphExec_t graphs_[Ranks]{};
  double times_[replays + 1][Ranks]{};
  std::barrier<> barrier_{Ranks};
  Clock::time_point start_;
  std::atomic<int> wrong_{0};
};

/// Bytes read plus bytes written, in GB/s, on buffers far larger than the cache.
double copy_rate() {
  constexpr std::size_t bytes = std::size_t{1} << 30;
  constexpr int copies = 20;
  char* memory = nullptr;
  check(cudaMalloc(&memory, 2 * bytes));
  check(cudaMemset(memory, 1, 2 * bytes));
  check(cudaDeviceSynchronize());
  std::vector<double> times;
  for (int round = 0; round < 3; ++round) {
    const auto start = Clock::now();
    for (int i = 0; i < copies; ++i)
      check(cudaMemcpyAsync(memory + bytes, memory, bytes, cudaMemcpyDeviceToDevice));
    check(cudaDeviceSynchronize());
    times.push_back(microseconds_since(start));
  }
  check(cudaFree(memory));
  return 2.0 * bytes * copies / median(times) / 1e3;
}

template <int Ranks>
int report() {
  const double copy_gbs = copy_rate();
  PacketBenchmark<Ranks> benchmark;
  const double time_us = benchmark.run();
  std::printf("{\"copy_gbs\": %.1f, \"rows\": [{\"bytes\": %zu, \"time_us\": %.4f, \"wrong\": %d}]}\n",
              copy_gbs, count * sizeof(float), time_us, benchmark.wrong());
  return benchmark.wrong() == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  // Ranks that share a hardware queue would wait for each other for ever.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  const std::string_view ranks = argc == 2 ? argv[1] : "";
  if (ranks == "2") return report<2>();
  if (ranks == "4") return report<4>();
  if (ranks == "8") return report<8>();
  std::fputs("usage: cuda_floors 2|4|8\n", stderr);
  return 2;
}
