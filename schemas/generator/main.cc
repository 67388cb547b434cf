// mirrorbus-gen: `mirrorbus gen` alone, so that a build need not wait for the whole library.
#include <iostream>

#include "CLI/CLI.hpp"
#include "schemas/generator/gen_command.h"

int main(int argc, char** argv) {
  CLI::App app("Generates typed C++ from a FlatBuffers schema.", "mirrorbus-gen");
  mirrorbus::schema::GenArguments arguments;
  mirrorbus::schema::AddGenOptions(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = mirrorbus::schema::RunGen(arguments);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
