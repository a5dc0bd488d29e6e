# Each dependency comes from the system if it is there, and is otherwise fetched at a pinned commit.

set(PEERLOOM_SYSTEM_PACKAGES [[
  Debian, Ubuntu: apt install libhwy-dev libfmt-dev libcli11-dev nlohmann-json3-dev libxxhash-dev libgtest-dev libgmock-dev
  Fedora: dnf install highway-devel fmt-devel cli11-devel json-devel xxhash-devel gtest-devel gmock-devel]])

# Checks out one commit. FetchContent would do, but its failure cannot be caught to say what to install.
function(peerloom_fetch name url commit folder)
  if(EXISTS ${folder})
    return()
  endif()
  find_package(Git QUIET)
  if(NOT PEERLOOM_FETCH)
    set(reason "PEERLOOM_FETCH is off")
  elseif(NOT Git_FOUND)
    set(reason "git is not installed")
  else()
    message(STATUS "Fetching ${name} from ${url}")
    set(partial ${folder}.partial)
    file(REMOVE_RECURSE ${partial})
    file(MAKE_DIRECTORY ${partial})
    foreach(step "init;-q" "fetch;-q;--depth=1;${url};${commit}" "checkout;-q;${commit}")
      execute_process(COMMAND ${CMAKE_COMMAND} -E env GIT_TERMINAL_PROMPT=0 ${GIT_EXECUTABLE} ${step}
                      WORKING_DIRECTORY ${partial} TIMEOUT 600 RESULT_VARIABLE status ERROR_VARIABLE errors)
      if(NOT status EQUAL 0)
        break()
      endif()
    endforeach()
    if(status EQUAL 0)
      file(RENAME ${partial} ${folder})
      return()
    endif()
    string(STRIP "git failed (${status}): ${errors}" reason)
  endif()
  message(FATAL_ERROR "${name} is not installed and cannot be fetched: ${reason}\n"
                      "Install the system's packages:\n${PEERLOOM_SYSTEM_PACKAGES}")
endfunction()

# Builds a fetched dependency as a static library, with the options in OFF turned off.
function(peerloom_build_dependency name)
  cmake_parse_arguments(arg "" "URL;COMMIT" "TARGETS;OFF" ${ARGN})
  set(folder ${PROJECT_BINARY_DIR}/dependencies/${name}-${arg_COMMIT})
  peerloom_fetch(${name} ${arg_URL} ${arg_COMMIT} ${folder})
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  foreach(option BUILD_SHARED_LIBS ${arg_OFF})
    set(${option} OFF)
  endforeach()
  add_subdirectory(${folder} ${folder}-build EXCLUDE_FROM_ALL)
  # As for an installed package, warnings in its headers are not ours.
  foreach(target IN LISTS arg_TARGETS)
    get_target_property(includes ${target} INTERFACE_INCLUDE_DIRECTORIES)
    set_target_properties(${target} PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "${includes}")
  endforeach()
endfunction()

find_package(Threads REQUIRED)

find_package(hwy 1.0.3 CONFIG QUIET)
if(NOT TARGET hwy::hwy)
  peerloom_build_dependency(Highway URL https://github.com/google/highway.git
    COMMIT ba0900a4957b929390ab73827235557959234fea  # 1.0.7
    TARGETS hwy OFF HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS)
  add_library(hwy::hwy ALIAS hwy)
endif()

find_package(fmt 9 CONFIG QUIET)
if(NOT TARGET fmt::fmt)
  peerloom_build_dependency(fmt URL https://github.com/fmtlib/fmt.git
    COMMIT e69e5f977d458f2650bb346dadf2ad30c5320281  # 10.2.1
    TARGETS fmt OFF FMT_INSTALL)
endif()

find_package(CLI11 2.1 CONFIG QUIET)
if(NOT TARGET CLI11::CLI11)
  peerloom_build_dependency(CLI11 URL https://github.com/CLIUtils/CLI11.git
    COMMIT 6c7b07a878ad834957b98d0f9ce1dbe0cb204fc9  # v2.4.2
    TARGETS CLI11 OFF CLI11_INSTALL)
endif()

find_package(nlohmann_json 3.10 CONFIG QUIET)
if(NOT TARGET nlohmann_json::nlohmann_json)
  peerloom_build_dependency(json URL https://github.com/nlohmann/json.git
    COMMIT 9cca280a4d0ccf0c08f47a99aa71d1b0e52f8d03  # v3.11.3
    TARGETS nlohmann_json OFF JSON_Install)
endif()

# xxHash is used as a header alone.
find_path(PEERLOOM_XXHASH_INCLUDE_DIR xxh3.h)
set(xxhash_folder ${PEERLOOM_XXHASH_INCLUDE_DIR})
if(NOT xxhash_folder)
  set(xxhash_commit bbb27a5efb85b92a0486cf361a8635715a53f6ba)  # v0.8.2
  set(xxhash_folder ${PROJECT_BINARY_DIR}/dependencies/xxHash-${xxhash_commit})
  peerloom_fetch(xxHash https://github.com/Cyan4973/xxHash.git ${xxhash_commit} ${xxhash_folder})
endif()
add_library(peerloom_xxhash INTERFACE)
target_include_directories(peerloom_xxhash SYSTEM INTERFACE ${xxhash_folder})

if(PEERLOOM_BUILD_TESTS)
  # GoogleMock is a package of its own on some systems. Half an installation must not define half the targets.
  find_path(PEERLOOM_GMOCK_INCLUDE_DIR gmock/gmock.h)
  if(PEERLOOM_GMOCK_INCLUDE_DIR)
    find_package(GTest 1.11 CONFIG QUIET)
  endif()
  if(NOT TARGET GTest::gmock)
    peerloom_build_dependency(GoogleTest URL https://github.com/google/googletest.git
      COMMIT b514bdc898e2951020cbdca1304b75f5950d1f59  # v1.15.2
      TARGETS gtest gmock OFF INSTALL_GTEST)
  endif()
endif()
