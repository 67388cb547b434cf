# A project of its own, for which check.py writes the guide's C++ statements to blocks.cc.
cmake_minimum_required(VERSION 3.22)
project(statements CXX)
find_package(mirrorbus REQUIRED)

add_library(statements OBJECT ${PROJECT_BINARY_DIR}/blocks.cc)
target_include_directories(statements PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(statements PRIVATE -Werror)
target_link_libraries(statements PRIVATE mirrorbus::broker)
set(examples ${PROJECT_SOURCE_DIR}/../../../examples)
mirrorbus_generate(statements SCHEMAS ${examples}/quickstart/game.fbs ${examples}/list/list.fbs
                                      ${examples}/voxel/voxel.fbs)
