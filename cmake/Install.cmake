# The C++ library, for find_package(orefold). A wheel takes the "python" component alone.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/orefold)
configure_package_config_file(cmake/orefoldConfig.cmake.in orefoldConfig.cmake INSTALL_DESTINATION ${package_folder})
# A program written for one release works with every later one.
write_basic_package_version_file(orefoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS orefold EXPORT orefold COMPONENT library)
install(EXPORT orefold NAMESPACE orefold:: FILE orefoldTargets.cmake DESTINATION ${package_folder} COMPONENT library)
install(DIRECTORY include/orefold TYPE INCLUDE COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/orefoldConfig.cmake ${PROJECT_BINARY_DIR}/orefoldConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT library)
