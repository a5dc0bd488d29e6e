// Linked into every test program, so that one which is run by hand keeps out of the user's cache too.

#include <cstdlib>

namespace {

[[maybe_unused]] const int redirected = ::setenv("PEERLOOM_CACHE_DIR", PEERLOOM_TEST_CACHE, 1);

}  // namespace
