# The module mirrorbus._core._native. pyproject.toml makes a wheel of it and the command.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are not written to share a unit.
set(CMAKE_UNITY_BUILD OFF)
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(mirrorbus_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(mirrorbus_python PROPERTIES OUTPUT_NAME _native UNITY_BUILD ON)
target_link_libraries(mirrorbus_python PRIVATE absl::fixed_array mirrorbus::broker mirrorbus_generator)
# Most files only forward calls, and are mostly templates. These three do the work.
target_compile_options(mirrorbus_python PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_source_files_properties(native/codec.cc native/collection.cc native/columns.cc
                            PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)

if(SKBUILD)
  set_target_properties(mirrorbus_python mirrorbus_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS mirrorbus_python DESTINATION mirrorbus/_core)
  install(TARGETS mirrorbus_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
