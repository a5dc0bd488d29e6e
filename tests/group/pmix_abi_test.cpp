#include "group/hosts/pmix_abi.hpp"

#include <gtest/gtest.h>

// The library declares PMIx's ABI itself. Where its header is present, this holds it to the real one.
#ifdef PEERLOOM_HAVE_PMIX_HEADERS

#include <pmix.h>

#include <type_traits>

namespace peerloom::group::pmix {
namespace {

/// A type of ours, in PMIx's own terms.
template <class T>
struct Real : std::type_identity<T> {};
template <class T>
struct Real<T*> : std::type_identity<typename Real<T>::type*> {};
template <class T>
struct Real<const T> : std::type_identity<const typename Real<T>::type> {};
template <class Result, class... Parameters>
struct Real<Result(Parameters...)> : std::type_identity<Result(typename Real<Parameters>::type...)> {};
template <>
struct Real<Process> : std::type_identity<pmix_proc_t> {};
template <>
struct Real<Value> : std::type_identity<pmix_value_t> {};
template <>
struct Real<Info> : std::type_identity<pmix_info_t> {};

template <class Ours, class Theirs>
constexpr bool same = std::is_same_v<typename Real<Ours>::type, Theirs>;

TEST(PmixAbi, SignaturesAreTheLibrarys) {
  EXPECT_TRUE((same<Init, decltype(PMIx_Init)>));
  EXPECT_TRUE((same<Finalize, decltype(PMIx_Finalize)>));
  EXPECT_TRUE((same<Put, decltype(PMIx_Put)>));
  EXPECT_TRUE((same<Commit, decltype(PMIx_Commit)>));
  EXPECT_TRUE((same<FenceLater, decltype(PMIx_Fence_nb)>));
  EXPECT_TRUE((same<Get, decltype(PMIx_Get)>));
  EXPECT_TRUE((same<GetLater, decltype(PMIx_Get_nb)>));
  EXPECT_TRUE((same<ErrorString, decltype(PMIx_Error_string)>));
}

TEST(PmixAbi, ConstantsAndStructuresAreTheLibrarys) {
  EXPECT_EQ(success, PMIX_SUCCESS);
  EXPECT_EQ(done_at_once, PMIX_OPERATION_SUCCEEDED);
  EXPECT_EQ(scope_global, PMIX_GLOBAL);
  EXPECT_EQ(type_bool, PMIX_BOOL);
  EXPECT_EQ(type_bytes, PMIX_BYTE_OBJECT);
  EXPECT_STREQ(collect_data, PMIX_COLLECT_DATA);
  EXPECT_EQ(sizeof(Process), sizeof(pmix_proc_t));
  EXPECT_EQ(offsetof(Process, rank), offsetof(pmix_proc_t, rank));
  EXPECT_EQ(sizeof(Value), sizeof(pmix_value_t));
  EXPECT_EQ(offsetof(Value, flag), offsetof(pmix_value_t, data.flag));
  EXPECT_EQ(offsetof(Value, bytes.data), offsetof(pmix_value_t, data.bo.bytes));
  EXPECT_EQ(offsetof(Value, bytes.size), offsetof(pmix_value_t, data.bo.size));
  EXPECT_EQ(sizeof(Info), sizeof(pmix_info_t));
  EXPECT_EQ(offsetof(Info, flags), offsetof(pmix_info_t, flags));
  EXPECT_EQ(offsetof(Info, value), offsetof(pmix_info_t, value));
}

}  // namespace
}  // namespace peerloom::group::pmix

#else

TEST(PmixAbi, IsTheLibrarys) { GTEST_SKIP() << "pmix.h is not installed"; }

#endif
