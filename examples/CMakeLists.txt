# mirrorbus_example(TARGET PROGRAM SCHEMA source...): builds bin/PROGRAM.
add_custom_target(mirrorbus_examples)
function(mirrorbus_example target program schema)
  add_executable(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${program})
  target_link_libraries(${target} PRIVATE mirrorbus::mirrorbus)
  mirrorbus_generate(${target} SCHEMAS ${schema})
  add_dependencies(mirrorbus_examples ${target})
endfunction()

mirrorbus_example(quickstart_publisher quickstart-publisher quickstart/game.fbs quickstart/publisher.cc)
mirrorbus_example(quickstart_subscriber quickstart-subscriber quickstart/game.fbs quickstart/subscriber.cc)

mirrorbus_example(mirrorbus_demo mirrorbus-demo demo/drone.fbs demo/display.cc demo/main.cc demo/roles.cc)
target_link_libraries(mirrorbus_demo PRIVATE mirrorbus::broker)

# The tests run its bots too.
add_library(voxel_game STATIC voxel/bots.cc voxel/client.cc voxel/server.cc voxel/terrain.cc)
mirrorbus_generate(voxel_game SCHEMAS voxel/voxel.fbs)
target_link_libraries(voxel_game PUBLIC mirrorbus::broker)
add_executable(mirrorbus_voxel voxel/main.cc voxel/screen.cc voxel/terminal.cc)
set_target_properties(mirrorbus_voxel PROPERTIES OUTPUT_NAME mirrorbus-voxel)
target_link_libraries(mirrorbus_voxel PRIVATE voxel_game)
add_dependencies(mirrorbus_examples mirrorbus_voxel)

mirrorbus_example(mirrorbus_list mirrorbus-list list/list.fbs list/main.cc list/mutators.cc)
target_link_libraries(mirrorbus_list PRIVATE mirrorbus::broker)

# An example in another language brings its own rules.
file(GLOB others CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM others REPLACE "/.*" "")
foreach(other ${others})
  add_subdirectory(${other})
endforeach()
