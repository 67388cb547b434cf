find_package(nlohmann_json 3.9 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(SQLite3 REQUIRED)

# What an option decides on is added further down.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(FILTER sources EXCLUDE REGEX "^http/|/(jwt|postgres)/|/(postgres_registry|node|no_node)\\.cc$")
add_library(mirrorbus_broker STATIC ${sources})
add_library(mirrorbus::broker ALIAS mirrorbus_broker)
target_include_directories(mirrorbus_broker PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(mirrorbus_broker PUBLIC mirrorbus
                      PRIVATE $<BUILD_INTERFACE:mirrorbus_wire> $<BUILD_INTERFACE:mirrorbus_report>
                              $<BUILD_INTERFACE:mirrorbus_stored_format_1>
                              absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
                              absl::node_hash_map spdlog::spdlog SQLite::SQLite3
                              $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> OpenSSL::Crypto
                              Threads::Threads)

option(MIRRORBUS_JWT "Take signed tokens, which needs libjwt 1" ON)
if(MIRRORBUS_JWT)
  pkg_check_modules(mirrorbus_jwt REQUIRED IMPORTED_TARGET GLOBAL libjwt<3)
  target_sources(mirrorbus_broker PRIVATE access/jwt/signature.cc)
  target_link_libraries(mirrorbus_broker PRIVATE PkgConfig::mirrorbus_jwt)
else()
  target_sources(mirrorbus_broker PRIVATE access/jwt/no_signature.cc)
endif()

option(MIRRORBUS_CLUSTER "Build the cluster, if libpq 14 or later is there" ON)
if(MIRRORBUS_CLUSTER)
  find_package(PostgreSQL 14 QUIET)
endif()
if(MIRRORBUS_CLUSTER AND PostgreSQL_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS storage/postgres/*.cc)
  target_sources(mirrorbus_broker PRIVATE ${sources} placement/cluster/node.cc
                 placement/cluster/registry/postgres_registry.cc)
  target_link_libraries(mirrorbus_broker PRIVATE PostgreSQL::PostgreSQL)
  set_target_properties(mirrorbus_broker PROPERTIES MIRRORBUS_HAS_CLUSTER ON)
else()
  message(STATUS "mirrorbus: building without libpq, so the broker cannot join a cluster")
  target_sources(mirrorbus_broker PRIVATE placement/cluster/no_node.cc)
endif()

add_subdirectory(http)
