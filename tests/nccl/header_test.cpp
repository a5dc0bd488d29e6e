// A client that is compiled with NCCL's own header, where that is installed, and so with its numbers and
// layouts.

#if defined(PEERLOOM_HAVE_CUDA_HEADERS) && __has_include(<nccl.h>)
#include <gtest/gtest.h>
#include <nccl.h>

#include <array>
#include <cstdlib>

namespace {

TEST(NcclHeader, AgreesOnConfigurationsTypesOperationsAndResults) {
  ::setenv("PEERLOOM_BACKEND", "cpu", 1);
  ncclUniqueId id;
  ASSERT_EQ(ncclGetUniqueId(&id), ncclSuccess);
  std::array<ncclComm_t, 2> comms{};
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 0;
  EXPECT_EQ(ncclCommInitRankConfig(comms.data(), 2, id, 0, &config), ncclInvalidArgument);
  config.maxCTAs = 4;
  config.blocking = 0;
  EXPECT_EQ(ncclCommInitRankConfig(comms.data(), 2, id, 0, &config), ncclInProgress);
  ASSERT_EQ(ncclCommInitRank(&comms[1], 2, id, 1), ncclSuccess);

  const auto reduced = [&](ncclDataType_t type, ncclRedOp_t op, std::uint64_t first, std::uint64_t second) {
    ncclGroupStart();
    ncclAllReduce(&first, &first, 1, type, op, comms[0], nullptr);
    ncclAllReduce(&second, &second, 1, type, op, comms[1], nullptr);
    EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
    return first;
  };
  EXPECT_EQ(reduced(ncclInt8, ncclMin, 1, ~0ULL), 0xff);
  EXPECT_EQ(reduced(ncclUint8, ncclMax, 1, ~0ULL), 0xff);
  EXPECT_EQ(reduced(ncclInt32, ncclMin, 1, ~0ULL), 0xffff'ffff);
  EXPECT_EQ(reduced(ncclUint32, ncclMax, 1, ~0ULL), 0xffff'ffff);
  EXPECT_EQ(reduced(ncclInt64, ncclMin, 1, ~0ULL), ~0ULL);
  EXPECT_EQ(reduced(ncclUint64, ncclMax, 1, ~0ULL), ~0ULL);
  EXPECT_EQ(reduced(ncclFloat16, ncclSum, 0x3c00, 0x3c00), 0x4000);
  EXPECT_EQ(reduced(ncclBfloat16, ncclSum, 0x3f80, 0x3f80), 0x4000);
  EXPECT_EQ(reduced(ncclFloat32, ncclProd, 0x4000'0000, 0x4000'0000), 0x4080'0000);
  EXPECT_EQ(reduced(ncclFloat64, ncclAvg, 0x4010ULL << 48, 0), 0x4000ULL << 48);
  EXPECT_EQ(reduced(ncclFloat8e4m3, ncclSum, 0x38, 0x38), 0x40);
  EXPECT_EQ(reduced(ncclFloat8e5m2, ncclSum, 0x3c, 0x3c), 0x40);

  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
  EXPECT_EQ(ncclCommDestroy(comms[1]), ncclSuccess);
  int value = 0;
  EXPECT_EQ(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, comms[0], nullptr), ncclRemoteError);
  EXPECT_EQ(ncclCommAbort(comms[0]), ncclSuccess);
}

}  // namespace
#endif
