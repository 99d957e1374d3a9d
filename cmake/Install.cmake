# `cmake --install`: the headers, the library and the command, with what finds them. The installed
# tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(DIRECTORY include/fusec TYPE INCLUDE)
install(TARGETS fusec_shared EXPORT fusec INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS fusec_command)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fusec)
install(EXPORT fusec NAMESPACE fusec:: FILE fusec-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(fusec-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/fusec-config.cmake ${PROJECT_BINARY_DIR}/fusec-config-version.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/fusec.pc.in fusec.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fusec.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
