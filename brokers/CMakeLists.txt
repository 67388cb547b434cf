file(GLOB sources CONFIGURE_DEPENDS *.cc views/*.cc)
add_library(mirrorbus_broker STATIC ${sources})
add_library(mirrorbus::broker ALIAS mirrorbus_broker)
target_include_directories(mirrorbus_broker PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(mirrorbus_broker PUBLIC mirrorbus
                      PRIVATE $<BUILD_INTERFACE:mirrorbus_wire> absl::flat_hash_map absl::inlined_vector spdlog::spdlog Threads::Threads)
