# Installs the command, the helper, the provider, the headers and both libraries, for find_package(texelrt) and for pkg-config.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(texelrt_shared PROPERTIES EXPORT_NAME texelrt VERSION ${PROJECT_VERSION}
                                                SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(texelrt_static PROPERTIES EXPORT_NAME static)
install(TARGETS texelrt texelrt-build)
install(TARGETS texelrt_provider LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS texelrt_shared texelrt_static EXPORT texelrt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/texelrt)
write_basic_package_version_file(texelrt-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT texelrt NAMESPACE texelrt:: FILE texelrt-targets.cmake DESTINATION ${package_folder})
install(FILES cmake/texelrt-config.cmake ${PROJECT_BINARY_DIR}/texelrt-config-version.cmake
        DESTINATION ${package_folder})

# Relative paths keep the file right under `cmake --install --prefix`.
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/texelrt.pc.in texelrt.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/texelrt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
