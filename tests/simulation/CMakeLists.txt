# The fuzzers use this too.
add_library(simulated_net STATIC network/disk.cc network/net.cc)
target_link_libraries(simulated_net PUBLIC mirrorbus::broker mirrorbus_wire)

# Apart from the test, so that it is optimised along with the library.
file(GLOB programs CONFIGURE_DEPENDS programs/*.cc *_run.cc)
add_library(simulator STATIC ${programs} network/cluster.cc network/cluster_database.cc network/link_rig.cc stage.cc)
mirrorbus_generate(simulator SCHEMAS bank.fbs world.fbs)
target_link_libraries(simulator PUBLIC simulated_net PRIVATE mirrorbus_test_support)
foreach(target simulated_net simulator)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

mirrorbus_test(simulation_test SOURCES links_test.cc simulation_test.cc LIBRARIES simulator)
file(GLOB scenes CONFIGURE_DEPENDS scenes/*.cc)
mirrorbus_test(scenes_test SOURCES ${scenes} LIBRARIES simulator)
mirrorbus_generate(scenes_test SCHEMAS scenes/zones.fbs)
