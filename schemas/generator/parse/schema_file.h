// A .fbs file as FlatBuffers' parser sees it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "flatbuffers/idl.h"
#include "schemas/generator/parse/schema_text.h"

namespace mirrorbus::schema {

class SchemaFile {
 public:
  static absl::StatusOr<SchemaFile> Parse(const std::string& path,
                                          const std::vector<std::string>& include_dirs);

  const flatbuffers::Parser& parser() const { return *parser_; }
  // This file first.
  const std::vector<std::string>& files() const { return files_; }
  // Whether the schema has its own `attribute "name";`.
  bool Declares(const std::string& attribute) const;

  // An error at the line of a definition, or of one of its fields.
  absl::Status ErrorAt(const flatbuffers::Definition& definition, const std::string& field,
                       const std::string& cause) const;

 private:
  // Marks those that AdaptForParser has hidden from the parser.
  absl::Status RestoreKeys();

  std::unique_ptr<flatbuffers::Parser> parser_;
  std::vector<std::string> files_;
};

std::string FullName(const flatbuffers::Definition& definition);

}  // namespace mirrorbus::schema
