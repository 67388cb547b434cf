find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# mirrorbus_test(NAME SOURCES file... LIBRARIES target...): one GoogleTest program, whose tests have
# its name as their label.
function(mirrorbus_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gtest_main)
  # Tests spend their time in the library; optimising them would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600 LABELS ${name})
endfunction()

add_subdirectory(support)
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM suites REPLACE "/.*" "")
list(REMOVE_ITEM suites support)
foreach(suite ${suites})
  add_subdirectory(${suite})
endforeach()

if(MIRRORBUS_EXAMPLES)
  add_test(NAME Voxel.Bots COMMAND mirrorbus_voxel bots)
  set_tests_properties(Voxel.Bots PROPERTIES TIMEOUT 600)
endif()
