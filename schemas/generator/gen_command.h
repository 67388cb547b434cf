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

// `App` is CLI::App.
template <class App>
void AddGenOptions(App& app, GenArguments& arguments) {
  app.add_option("schema", arguments.schema, "The .fbs file")->required();
  app.add_option("-o,--out", arguments.out_dir, "Where to write NAME_mirrorbus.h")
      ->required()
      ->type_name("DIR");
  app.add_option("--lang", arguments.language, "The language to generate: cpp")
      ->check([](const std::string& language) {
        return language == "cpp" ? std::string() : "only cpp is supported, not " + language;
      });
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

// Leaves the header alone if its text would not change.
absl::Status RunGen(const GenArguments& arguments);

}  // namespace mirrorbus::schema
