# What a wheel needs beyond the usual installation, whose prefix is the package's folder.
install(TARGETS peerloom_python LIBRARY DESTINATION .)
install(FILES peerloom_symmmem.pth DESTINATION ${SKBUILD_PLATLIB_DIR})
set_target_properties(peerloom_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(peerloom_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)

# A wheel holds no links, so the library has one name, and a linker script leads -lpeerloom to it.
get_target_property(soversion peerloom SOVERSION)
set_target_properties(peerloom PROPERTIES VERSION ${soversion} INSTALL_RPATH $ORIGIN)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/libpeerloom.so "INPUT(libpeerloom.so.${soversion})\n")
install(CODE [[file(REMOVE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/libpeerloom.so")]])
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libpeerloom.so TYPE LIB)

# Fetched libraries are linked in. The system's shared ones travel with the wheel.
foreach(library fmt::fmt hwy::hwy)
  get_target_property(type ${library} TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    get_target_property(file ${library} LOCATION)
    file(REAL_PATH ${file} file)
    install(PROGRAMS ${file} TYPE LIB RENAME $<TARGET_SONAME_FILE_NAME:${library}>)
  endif()
endforeach()
