# The UCX plug-in, which is built where UCX is found. The library loads it only for a job across hosts.
find_path(PEERLOOM_UCX_INCLUDE_DIR ucp/api/ucp.h)
find_library(PEERLOOM_UCP_LIBRARY ucp)
find_library(PEERLOOM_UCS_LIBRARY ucs)
if(NOT PEERLOOM_UCX_INCLUDE_DIR OR NOT PEERLOOM_UCP_LIBRARY OR NOT PEERLOOM_UCS_LIBRARY)
  message(STATUS "Leaving out jobs across hosts: they need UCX 1.13 or later (libucx-dev)")
  return()
endif()

add_library(peerloom_ucx MODULE src/group/transport/plugin/ucx.cpp)
target_include_directories(peerloom_ucx PRIVATE src)
target_include_directories(peerloom_ucx SYSTEM PRIVATE ${PEERLOOM_UCX_INCLUDE_DIR})
target_compile_definitions(peerloom_ucx PRIVATE PEERLOOM_VERSION="${PROJECT_VERSION}")
target_link_libraries(peerloom_ucx PRIVATE peerloom_warnings ${PEERLOOM_UCP_LIBRARY} ${PEERLOOM_UCS_LIBRARY})
target_link_options(peerloom_ucx PRIVATE LINKER:--no-undefined)
set_target_properties(peerloom_ucx PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS peerloom_ucx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
# What can make a group may need it.
add_dependencies(peerloom_group peerloom_ucx)
