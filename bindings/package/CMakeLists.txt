# `cmake --install`, and a .deb of the same files from `cpack`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/mirrorbus)

set_target_properties(mirrorbus_broker PROPERTIES EXPORT_NAME broker)
# So that the programs still find libraries from outside the system's folders, such as conda's.
set_target_properties(mirrorbus_cli mirrorbus-gen PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(
  TARGETS mirrorbus mirrorbus_broker mirrorbus_descriptor mirrorbus_values mirrorbus-gen
  EXPORT mirrorbus-targets
  RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/mirrorbus
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS mirrorbus_cli)
foreach(part schemas lib brokers)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${part}/include/ TYPE INCLUDE)
endforeach()
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

write_basic_package_version_file(mirrorbus-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT mirrorbus-targets NAMESPACE mirrorbus:: DESTINATION ${config_folder})
get_target_property(has_cluster mirrorbus_broker MIRRORBUS_HAS_CLUSTER)
configure_file(mirrorbus-config.cmake mirrorbus-config.cmake @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mirrorbus-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/mirrorbus-config-version.cmake
              ${PROJECT_SOURCE_DIR}/schemas/mirrorbus_generate.cmake DESTINATION ${config_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The mirrorbus maintainers")
  set(CPACK_PACKAGE_DESCRIPTION "The mirrorbus program, and the C++ libraries with their headers.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # What mirrorbus-config.cmake looks for.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS 
      "cppzmq-dev, libabsl-dev, libre2-dev, libsodium-dev, libspdlog-dev, libsqlite3-dev, libssl-dev, libzmq3-dev, libzstd-dev, pkg-config")
  if(has_cluster)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libpq-dev")
  endif()
  if(MIRRORBUS_JWT)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libjwt-dev")
  endif()
  include(debian/install.cmake)
  include(CPack)
endif()
