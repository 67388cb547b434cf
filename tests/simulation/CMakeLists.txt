# The fuzzers use this too.
add_library(simulated_net STATIC disk.cc net.cc)
target_link_libraries(simulated_net PUBLIC mirrorbus::broker mirrorbus_wire)

# Apart from the test, so that it is optimised along with the library.
add_library(simulator STATIC author.cc bank.cc banker.cc cluster.cc cluster_database.cc cluster_run.cc customer.cc
                             link_rig.cc replication_run.cc stage.cc tenants.cc witness.cc writes_run.cc)
mirrorbus_generate(simulator SCHEMAS bank.fbs world.fbs)
target_link_libraries(simulator PUBLIC simulated_net PRIVATE mirrorbus_test_support)
foreach(target simulated_net simulator)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

mirrorbus_test(simulation_test SOURCES links_test.cc simulation_test.cc LIBRARIES simulator)
mirrorbus_test(scenes_test SOURCES handover_test.cc holders_test.cc merging_test.cc
               relay_recovery_test.cc LIBRARIES simulator)
