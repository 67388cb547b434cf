# Apart from the test, so that it is optimised along with the library.
add_library(simulator STATIC author.cc net.cc simulation.cc witness.cc)
mirrorbus_generate(simulator SCHEMAS world.fbs)
target_link_libraries(simulator PUBLIC mirrorbus::broker mirrorbus_wire)
target_compile_options(simulator PRIVATE $<$<CONFIG:Release>:-O1>)

mirrorbus_test(simulation_test SOURCES simulation_test.cc LIBRARIES simulator)
