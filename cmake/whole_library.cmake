# All layers as one library of objects, with a unit for each folder. That compiles in a third of the time, which
# the sanitizers and the fuzzers need.
function(peerloom_add_whole_library name)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/plugin/")
  # These include themselves once for each instruction set, or have a local name that a neighbour has too.
  set(apart "backend/cpu/(floats|reduce|stream)" "execute/(cpu|device)/halo.*" "group/(shmem/session|socket)"
            kernel/disk_cache "plan/(lower|origins)" "tune/(halo_meter|report)")
  list(JOIN apart | apart)
  foreach(source IN LISTS sources)
    get_property(definitions SOURCE ${root}/${source} DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY COMPILE_DEFINITIONS)
    if(definitions)
      set_property(SOURCE ${root}/${source} PROPERTY COMPILE_DEFINITIONS ${definitions})
    elseif(NOT source MATCHES "^(${apart})[.]cpp$")
      cmake_path(GET source PARENT_PATH folder)
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${root}/${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  list(TRANSFORM sources PREPEND ${root}/)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP EXPORT_COMPILE_COMMANDS OFF)
  # Neighbours shadow each other's names here, and the ordinary build has the warnings.
  target_compile_options(${name} PRIVATE -w)
  target_link_libraries(${name} PUBLIC peerloom_internal nlohmann_json::nlohmann_json PRIVATE peerloom_xxhash)
endfunction()
