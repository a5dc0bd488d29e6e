#pragma once

#include <string>
#include <string_view>

namespace peerloom::backend {

/// "void tools::fill<int>(int*)" for that function's symbol. A symbol that is not mangled stays as it is.
std::string demangle(const std::string& symbol);

/// "tools::fill<int>" for the demangled symbol above.
std::string function_name(std::string_view demangled);

}  // namespace peerloom::backend
