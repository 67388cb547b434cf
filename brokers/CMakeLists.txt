find_package(SQLite3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc access/*.cc relay/*.cc storage/*.cc views/*.cc)
add_library(mirrorbus_broker STATIC ${sources})
add_library(mirrorbus::broker ALIAS mirrorbus_broker)
target_include_directories(mirrorbus_broker PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(mirrorbus_broker PUBLIC mirrorbus
                      PRIVATE $<BUILD_INTERFACE:mirrorbus_wire> $<BUILD_INTERFACE:mirrorbus_report>
                              absl::flat_hash_map absl::inlined_vector spdlog::spdlog SQLite::SQLite3
                              Threads::Threads)

add_subdirectory(web)
