# Reports and the HTTP port. Only the command links this, so embedding a broker needs none of it.
option(MIRRORBUS_HTTP "Build the HTTP port, which needs Boost, prometheus-cpp and uriparser" ON)
find_package(nlohmann_json 3.9 REQUIRED)

add_library(mirrorbus_http STATIC report/full_report.cc report/report_json.cc)
target_link_libraries(
  mirrorbus_http PUBLIC mirrorbus::broker mirrorbus_report absl::function_ref absl::strings
  PRIVATE nlohmann_json::nlohmann_json)
if(NOT MIRRORBUS_HTTP)
  target_sources(mirrorbus_http PRIVATE no_http_server.cc)
  return()
endif()

find_package(Boost 1.74 CONFIG REQUIRED)
pkg_check_modules(mirrorbus_http_libraries REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core
                  liburiparser)

file(GLOB page_files CONFIGURE_DEPENDS inspector/page/*)
add_custom_command(
  OUTPUT page.cc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=page.cc -P
          ${CMAKE_CURRENT_SOURCE_DIR}/inspector/embed.cmake
  DEPENDS ${page_files} inspector/embed.cmake
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.cc inspector/*.cc listener/*.cc)
list(FILTER sources EXCLUDE REGEX "/no_http_server\\.cc$")
target_sources(mirrorbus_http PRIVATE ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page.cc)
target_link_libraries(
  mirrorbus_http PRIVATE absl::inlined_vector Boost::headers PkgConfig::mirrorbus_libraries
                         PkgConfig::mirrorbus_http_libraries Threads::Threads)
set_target_properties(mirrorbus_http PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(listener/http_listener.cc ${CMAKE_CURRENT_BINARY_DIR}/page.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Beast is slow to compile. Its time goes to system calls, which more optimising would not shorten.
set_source_files_properties(
  listener/http_listener.cc PROPERTIES COMPILE_OPTIONS
  "$<$<NOT:$<CONFIG:Debug>>:-O1>;-g0;$<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>")
