# Writes generated/embedded_headers.inc: one `{"peerloom/device/x.hpp", "<contents>"},` for each file that
# kernels may include when they are compiled at run time. It is made while configuring, so that it is there
# for clang-tidy and editors before any build.
function(peerloom_embed_headers output)
  set(root ${PROJECT_SOURCE_DIR}/include)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${root} ${root}/peerloom/device/*)
  set(text "// Generated from include/peerloom/device/ by cmake/embed_headers.cmake.\n")
  foreach(header IN LISTS headers)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${header})
    file(SIZE ${root}/${header} bytes)
    if(bytes GREATER 65535)
      message(FATAL_ERROR "include/${header} is too long for a portable string literal (64 KiB): split it.")
    endif()
    file(READ ${root}/${header} contents)
    string(APPEND text "{\"${header}\", R\"peerloom_embed(${contents})peerloom_embed\"},\n")
  endforeach()
  file(WRITE ${output}.new "${text}")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
  file(REMOVE ${output}.new)
endfunction()

peerloom_embed_headers(${PROJECT_BINARY_DIR}/generated/embedded_headers.inc)
