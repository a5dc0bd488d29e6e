include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/peerloom)
install(TARGETS peerloom EXPORT peerloom)
install(TARGETS peerloom_cli)
install(DIRECTORY include/peerloom TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# The public headers need only the standard library, so the exported target is the whole package.
install(EXPORT peerloom NAMESPACE peerloom:: FILE peerloomConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/peerloomConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/peerloomConfigVersion.cmake DESTINATION ${package_dir})
