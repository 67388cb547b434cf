# These drive the mirrorbus program from Node.js. Each is skipped if what it needs is missing.
function(mirrorbus_web_test name file)
  add_test(NAME Web.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${file} ${ARGN})
  set_tests_properties(
    Web.${name}
    PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 ENVIRONMENT_MODIFICATION
               "MIRRORBUS_PROGRAM=set:$<TARGET_FILE:mirrorbus_cli>;FLATC=set:$<TARGET_FILE:flatbuffers::flatc>")
endfunction()

mirrorbus_web_test(Stats stats.test.js script)
if(MIRRORBUS_HTTP)
  mirrorbus_web_test(Http http.test.js)
  mirrorbus_web_test(Entities entities.test.js)
  mirrorbus_web_test(Metrics metrics.test.js promtool)
  mirrorbus_web_test(Gateway gateway.test.js node_modules)
  if(MIRRORBUS_JWT)
    mirrorbus_web_test(Tokens tokens.test.js node_modules)
  endif()
  # Sanitisers make 100,000 entities slow, and the tests above reach the same C++.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    mirrorbus_web_test(Inspector inspector.test.js node_modules chromium)
  endif()
endif()
