# mirrorbus_generate(TARGET SCHEMAS a.fbs... [TYPES name...] [INCLUDE_DIRS dir...])
#
# Lets TARGET, and whatever links it, `#include "a_mirrorbus.h"`. TYPES picks the entity types, as
# `--type` does, in each of the SCHEMAS. Call it in the directory that defines TARGET, and link
# TARGET with mirrorbus::mirrorbus.
cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

function(mirrorbus_generate target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SCHEMAS;TYPES;INCLUDE_DIRS")
  if(NOT TARGET ${target} OR NOT ARG_SCHEMAS OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: mirrorbus_generate(EXISTING_TARGET SCHEMAS a.fbs... "
                        "[TYPES name...] [INCLUDE_DIRS dir...])")
  endif()

  set(options "")
  foreach(type IN LISTS ARG_TYPES)
    list(APPEND options --type ${type})
  endforeach()
  foreach(dir IN LISTS ARG_INCLUDE_DIRS)
    cmake_path(ABSOLUTE_PATH dir NORMALIZE)
    list(APPEND options -I ${dir})
  endforeach()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/mirrorbus_generated/${target})
  foreach(schema IN LISTS ARG_SCHEMAS)
    cmake_path(ABSOLUTE_PATH schema NORMALIZE)
    cmake_path(GET schema STEM LAST_ONLY stem)
    set(header ${folder}/${stem}_mirrorbus.h)
    add_custom_command(
      OUTPUT ${header}
      COMMAND mirrorbus::gen ${schema} --out ${folder} --depfile ${header}.d ${options}
      DEPENDS mirrorbus::gen ${schema}
      DEPFILE ${header}.d
      COMMENT "Generating ${stem}_mirrorbus.h"
      VERBATIM)
    target_sources(${target} PRIVATE ${header})
  endforeach()

  get_target_property(kind ${target} TYPE)
  if(kind STREQUAL "INTERFACE_LIBRARY")
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${folder}>)
  else()
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  endif()
endfunction()

cmake_policy(POP)
