#pragma once

// What the kernel says that this process holds.

#include <cstddef>
#include <string>
#include <vector>

namespace peerloom::test {

/// What each open descriptor refers to, such as "socket:[1234]" or a path.
std::vector<std::string> open_files();
/// Those of them that stay open across an exec.
std::vector<std::string> inheritable_files();

/// The file behind each mapping that is shared with other processes.
std::vector<std::string> shared_mappings();

/// The address of each Unix socket that is bound to a file.
std::vector<std::string> socket_files();

std::size_t connected_sockets();
std::size_t thread_count();
std::size_t resident_bytes();
std::size_t address_space_bytes();

/// The memory and swap space of the host.
std::size_t host_memory_bytes();

}  // namespace peerloom::test
