# A table too long to keep in the tree.
set(wide_fields "")
foreach(i RANGE 999)
  string(APPEND wide_fields "  f${i}:int = ${i};\n")
endforeach()
file(CONFIGURE OUTPUT wide.fbs CONTENT
     "namespace wide;\ntable Wide {\n${wide_fields}  last:string;\n}\nroot_type Wide;\n")

add_library(schema_test_types INTERFACE)
mirrorbus_generate(schema_test_types SCHEMAS fbs/atlas.fbs fbs/current.fbs fbs/hunt.fbs fbs/zoo.fbs fbs/macros.fbs fbs/names.fbs
                   fbs/player.fbs fbs/rig.fbs ${CMAKE_CURRENT_BINARY_DIR}/wide.fbs)

# flatc's own code for the same schemas.
set(flatc_dir ${CMAKE_CURRENT_BINARY_DIR}/flatc)
set(flatc_schemas ${CMAKE_CURRENT_SOURCE_DIR}/fbs/zoo.fbs ${CMAKE_CURRENT_SOURCE_DIR}/fbs/parts.fbs)
add_custom_command(
  OUTPUT ${flatc_dir}/zoo_generated.h ${flatc_dir}/parts_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums --gen-object-api --no-warnings -o ${flatc_dir}
          ${flatc_schemas}
  DEPENDS ${flatc_schemas}
  VERBATIM)

mirrorbus_test(schema_test
  SOURCES compatible_test.cc corpus_test.cc descriptor_test.cc flatbuffer_test.cc
          generated_test.cc macros_test.cc parse_test.cc quaternion_test.cc ${flatc_dir}/zoo_generated.h
  LIBRARIES schema_test_types mirrorbus_values mirrorbus_generator mirrorbus_test_support GTest::gmock)
target_include_directories(schema_test SYSTEM PRIVATE ${flatc_dir})

set(corpus ${PROJECT_SOURCE_DIR}/../shared/corpus/flatbuffers)
if(EXISTS ${corpus})
  set_source_files_properties(corpus_test.cc PROPERTIES COMPILE_DEFINITIONS CORPUS_DIR="${corpus}")
  function(generate_from_corpus schema)
    mirrorbus_generate(schema_test SCHEMAS ${corpus}/${schema}.fbs TYPES ${ARGN}
                       INCLUDE_DIRS ${corpus}/include_test)
  endfunction()
  foreach(schema arrays_test monster_extra monster_test optional_scalars ../crowd/walker
          union_vector/union_vector evolution_test/evolution_v1 evolution_test/evolution_v2)
    generate_from_corpus(${schema})
  endforeach()
  generate_from_corpus(keyword_test KeywordsInTable)
  generate_from_corpus(include_test/include_test1 TableA)
  generate_from_corpus(include_test/sub/include_test2 TableB)
  generate_from_corpus(namespace_test/namespace_test1 TableInNestedNS)
  generate_from_corpus(namespace_test/namespace_test2 TableInFirstNS TableInC SecondTableInA)
endif()

if(TARGET mirrorbus::broker)
  add_custom_command(
    OUTPUT ${flatc_dir}/atlas_generated.h
    COMMAND flatbuffers::flatc --cpp --scoped-enums --gen-object-api --no-warnings -o ${flatc_dir}
            ${CMAKE_CURRENT_SOURCE_DIR}/fbs/atlas.fbs
    DEPENDS fbs/atlas.fbs
    VERBATIM)
  file(GLOB bus_tests CONFIGURE_DEPENDS bus/*.cc)
  mirrorbus_test(schema_bus_test
    SOURCES ${bus_tests} ${flatc_dir}/atlas_generated.h
    LIBRARIES schema_test_types mirrorbus::mirrorbus mirrorbus::broker mirrorbus_generator
              mirrorbus_json mirrorbus_test_support GTest::gmock)
  target_include_directories(schema_bus_test SYSTEM PRIVATE ${flatc_dir})
endif()
