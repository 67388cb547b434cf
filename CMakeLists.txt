cmake_minimum_required(VERSION 3.22)
project(mirrorbus VERSION 0.1.0 DESCRIPTION "Verified state replication" LANGUAGES CXX)

option(MIRRORBUS_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(MIRRORBUS_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(MIRRORBUS_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(MIRRORBUS_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
                    $<$<BOOL:${MIRRORBUS_WERROR}>:-Werror>)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  find_program(CCACHE ccache)
  if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # Relative paths let every checkout share one cache.
    set(CMAKE_CXX_COMPILER_LAUNCHER
        env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  endif()
endif()

find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(cppzmq REQUIRED)
find_package(FlatBuffers REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Sources include one another from the top of the tree: "lib/state/table.h".
include_directories(${PROJECT_SOURCE_DIR})

add_subdirectory(schemas)
add_subdirectory(lib)
add_subdirectory(brokers)
add_subdirectory(bindings/cli)
if(MIRRORBUS_INSTALL)
  add_subdirectory(bindings/package)
endif()
if(MIRRORBUS_EXAMPLES)
  add_subdirectory(examples)
endif()
if(MIRRORBUS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
