# libpeerloom_nccl.so: NCCL's binary interface over the public API.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(peerloom_nccl SHARED ${sources})
add_library(peerloom::nccl ALIAS peerloom_nccl)
# The static library is for the launchers' variables and the tables of names.
target_link_libraries(peerloom_nccl PRIVATE peerloom peerloom_group)

# NCCL exports each function under a second name, for profilers that wrap the first.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS abi.hpp)
file(READ abi.hpp header)
string(REGEX MATCHALL " nccl[A-Za-z0-9]+\\(" functions "${header}")
list(TRANSFORM functions REPLACE " (.*)\\(" "LINKER:--defsym=p\\1=\\1")
target_link_options(peerloom_nccl PRIVATE ${functions} LINKER:--no-undefined LINKER:-Bsymbolic-functions
                                          LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(peerloom_nccl PROPERTIES INSTALL_RPATH $ORIGIN EXPORT_NAME nccl
                                               LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS peerloom_nccl EXPORT peerloom)
