#pragma once

#include <memory>

#include "group/member.hpp"
#include "group/provider.hpp"

namespace peerloom::group::shmem {

/// Collective. The provider for the SHMEM heap that the member's settings name.
///
/// A library allocates only for all its PEs at once. So it serves the windows of a group of all PEs, and
/// `native` serves those of smaller groups. `native` also holds Peerloom's own flags and staging, so that a
/// group takes little of the program's heap, and can close after the program has finalised the library.
std::unique_ptr<Provider> make_provider(Member& member, backend::Device& device,
                                        std::unique_ptr<Provider> native);

}  // namespace peerloom::group::shmem
