// `mirrorbus gen`, which is also the program mirrorbus-gen. It is all in mirrorbus_generator but
// AddGenOptions, which is inline so that only the programs compile CLI11.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace mirrorbus::schema {

struct GenArguments {
  std::string schema;
  std::string out_dir;
  std::string language = "cpp";
  std::vector<std::string> include_dirs;
  std::vector<std::string> types;
  std::string depfile;
};

absl::Status CheckLanguage(const std::string& name);

// `App` is CLI::App.
template <class App>
void AddGenOptions(App& app, GenArguments& arguments) {
  app.add_option("schema", arguments.schema, "The .fbs file")->required();
  app.add_option("-o,--out", arguments.out_dir, "Where to write NAME_mirrorbus.h, .py or .ts")
      ->required()
      ->type_name("DIR");
  app.add_option("--lang", arguments.language, "The language: cpp (default), python or ts")
      ->type_name("LANG")
      ->check([](const std::string& name) { return std::string(CheckLanguage(name).message()); });
  app.add_option("-I", arguments.include_dirs, "Also look for included schemas here")
      ->allow_extra_args(false)
      ->type_name("DIR");
  app.add_option("--type", arguments.types,
                 "An entity type (default: tables marked (entity), else the root_type)")
      ->allow_extra_args(false)
      ->type_name("NAME");
  app.add_option("--depfile", arguments.depfile, "Write a Make rule that lists the files read")
      ->type_name("FILE");
}

// Leaves the file alone if its text would not change.
absl::Status RunGen(const GenArguments& arguments);

}  // namespace mirrorbus::schema
