# find_package(mirrorbus): mirrorbus::mirrorbus, mirrorbus::broker and mirrorbus_generate.
include(CMakeFindDependencyMacro)

# The libraries are static, so programs link what they link.
find_dependency(absl)
find_dependency(cppzmq)
find_dependency(OpenSSL 3 COMPONENTS Crypto)
find_dependency(spdlog)
find_dependency(SQLite3)
if("@has_cluster@" STREQUAL "ON")
  find_dependency(PostgreSQL 14)
endif()
find_dependency(Threads)
find_dependency(PkgConfig)
pkg_check_modules(mirrorbus_libraries REQUIRED IMPORTED_TARGET libsodium libzstd re2)
if(@MIRRORBUS_JWT@)
  pkg_check_modules(mirrorbus_jwt REQUIRED IMPORTED_TARGET libjwt)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/mirrorbus-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/mirrorbus_generate.cmake")
