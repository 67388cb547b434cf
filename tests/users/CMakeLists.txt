if(NOT MIRRORBUS_JWT)
  return()
endif()
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

mirrorbus_test(
  users_test
  SOURCES admission_test.cc call_rights_test.cc command_test.cc issuer.cc sessions_test.cc verifier_test.cc
  LIBRARIES mirrorbus::broker mirrorbus_report mirrorbus_test_postgres mirrorbus_test_program
            OpenSSL::Crypto)
mirrorbus_generate(users_test SCHEMAS board.fbs)
add_dependencies(users_test mirrorbus_cli)
