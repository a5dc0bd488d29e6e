#include <dlfcn.h>

#include "nccl/ranks.hpp"

namespace peerloom::nccl::test {
namespace {

using testing::ElementsAre;

/// The arguments must have the types that the function takes.
template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
  EXPECT_EQ(reinterpret_cast<int (*)(Arguments...)>(::dlsym(driver, name))(arguments...), 0) << name;
}

/// What is enqueued on a stream from its making until `end`.
class Capture {
 public:
  /// In CUDA's strictest mode, which forbids allocating or waiting in any thread.
  explicit Capture(void* stream) : stream_(stream) { cuda("cuStreamBeginCapture_v2", stream, 0); }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    cuda("cuGraphExecDestroy", executable_);
    cuda("cuGraphDestroy", graph_);
  }

  void end() { cuda("cuStreamEndCapture", stream_, &graph_); }
  void instantiate() { cuda("cuGraphInstantiateWithFlags", &executable_, graph_, 0ULL); }
  void replay() const { cuda("cuGraphLaunch", executable_, stream_); }

 private:
  void* stream_;
  void* graph_ = nullptr;
  void* executable_ = nullptr;
};

class NcclGraph : public Nccl {};

TEST_P(NcclGraph, HoldsACommunicatorsFirstCallsAndGivesFreshResultsAmongOrdinaryCalls) {
  void* context = nullptr;
  cuda("cuDevicePrimaryCtxRetain", &context, 0);
  cuda("cuCtxSetCurrent", context);
  const std::vector<Rank> ranks = init_all(2);
  const std::array<Array<int>, 2> data{{{1, 0}, {2, 0}}};
  {
    std::array<Capture, 2> captures{Capture(ranks[0].stream), Capture(ranks[1].stream)};
    ncclGroupStart();
    for (const auto [me, comm, stream] : ranks) {
      ncclAllReduce(data[me].at(), data[me].at(), 1, Type::int32, Op::sum, comm, stream);
      ncclSend(data[me].at(), 1, Type::int32, 1 - me, comm, stream);
      ncclRecv(data[me].at(1), 1, Type::int32, 1 - me, comm, stream);
    }
    EXPECT_EQ(ncclGroupEnd(), ok) << ncclGetLastError(nullptr);
    for (Capture& capture : captures) capture.end();
    for (Capture& capture : captures) capture.instantiate();
    EXPECT_THAT(data[0].values(), ElementsAre(1, 0));

    for (const int sum : {3, 6, 12}) {
      for (const Capture& capture : captures) capture.replay();
      cuda("cuCtxSynchronize");
      for (const Array<int>& each : data) EXPECT_THAT(each.values(), ElementsAre(sum, sum));
      ncclGroupStart();
      for (const auto [me, comm, stream] : ranks)
        ncclAllReduce(data[me].at(1), data[me].at(1), 1, Type::int32, Op::sum, comm, stream);
      EXPECT_EQ(ncclGroupEnd(), ok);
      cuda("cuCtxSynchronize");
      for (const Array<int>& each : data) EXPECT_THAT(each.values(), ElementsAre(sum, 2 * sum));
    }
  }
  for (const Rank& rank : ranks) EXPECT_EQ(ncclCommDestroy(rank.comm), ok);
}

INSTANTIATE_TEST_SUITE_P(, NcclGraph, testing::Values(Backend::cuda), [](const auto&) { return "cuda"; });

}  // namespace
}  // namespace peerloom::nccl::test
