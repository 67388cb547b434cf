add_library(endurance_types INTERFACE)
mirrorbus_generate(endurance_types SCHEMAS counter.fbs)
target_link_libraries(endurance_types INTERFACE mirrorbus::mirrorbus)

add_executable(mirrorbus_counter_server counter_server.cc)
target_link_libraries(mirrorbus_counter_server PRIVATE endurance_types mirrorbus::broker)
target_compile_options(mirrorbus_counter_server PRIVATE -O0)

mirrorbus_test(endurance_test SOURCES counter_test.cc LIBRARIES endurance_types mirrorbus_test_support)
set(increments 1000)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  set(increments 80) # With as many faults. The full count would take minutes.
endif()
target_compile_definitions(
  endurance_test PRIVATE MIRRORBUS_INCREMENTS_EACH=${increments}
                         MIRRORBUS_COUNTER_SERVER="$<TARGET_FILE:mirrorbus_counter_server>")
add_dependencies(endurance_test mirrorbus_counter_server)

# It takes minutes, so it is no test.
add_executable(mirrorbus_soak soak.cc)
set_target_properties(mirrorbus_soak PROPERTIES OUTPUT_NAME mirrorbus-soak)
target_link_libraries(mirrorbus_soak PRIVATE endurance_types mirrorbus_test_support)
target_compile_options(mirrorbus_soak PRIVATE -O0)
