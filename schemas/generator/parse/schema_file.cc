#include "schemas/generator/parse/schema_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "flatbuffers/util.h"
#include "schemas/mutex.h"
#include "schemas/status_macros.h"

namespace mirrorbus::schema {
namespace {

absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return absl::InvalidArgumentError(path + ": is a folder, not a schema");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::NotFoundError(absl::StrCat(path, ": ", std::strerror(errno)));
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(path + ":1: not UTF-8 text; is it saved as UTF-16?");
  }
  // The parser trips over a byte order mark that a comment follows.
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return AdaptForParser(text);
}

// While it lives, the parser reads included files through ReadText. The hook is process-wide.
class IncludeLoader {
 public:
  IncludeLoader() : lock_(mutex_), previous_(flatbuffers::SetLoadFileFunction(&Load)) {
    current_ = this;
  }
  ~IncludeLoader() {
    flatbuffers::SetLoadFileFunction(previous_);
    current_ = nullptr;
  }

  std::vector<std::string> files;
  absl::Status status;

 private:
  static bool Load(const char* path, bool /*binary*/, std::string* out) {
    const absl::StatusOr<std::string> text = ReadText(path);
    if (text.ok()) *out = *text;
    if (current_ == nullptr) return text.ok();
    if (text.ok()) current_->files.emplace_back(path);
    // The parser says better where a missing file was included.
    if (!absl::IsNotFound(text.status())) current_->status.Update(text.status());
    return text.ok();
  }

  static inline Mutex mutex_;  // Guards the parser's hook.
  static inline thread_local IncludeLoader* current_ = nullptr;
  const MutexLock lock_;
  flatbuffers::LoadFileFunction previous_;
};

// With no language named the parser takes every feature, until its very last check, which wants a
// language for structs in unions. No one language has every feature, so that check is run again,
// on a text that adds nothing.
bool ParseAllFeatures(flatbuffers::Parser& parser, const std::string& text, const char** dirs,
                      const std::string& path) {
  if (parser.Parse(text.c_str(), dirs, path.c_str())) return true;
  if (parser.error_.find("only tables can be union elements") == std::string::npos) return false;
  parser.opts.lang_to_generate = flatbuffers::IDLOptions::kCpp;
  return parser.Parse("attribute \"entity\";");
}

}  // namespace

absl::StatusOr<SchemaFile> SchemaFile::Parse(const std::string& path,
                                             const std::vector<std::string>& include_dirs) {
  MB_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  const std::string own_dir = flatbuffers::StripFileName(path);
  std::vector<const char*> dirs = {own_dir.c_str()};
  for (const std::string& dir : include_dirs) dirs.push_back(dir.c_str());
  dirs.push_back(nullptr);

  flatbuffers::IDLOptions options;
  options.no_warnings = true;
  SchemaFile schema;
  schema.parser_ = std::make_unique<flatbuffers::Parser>(options);
  // A declaration in the schema turns these to false.
  for (const char* name : {"entity", "entity_ref", "clamp", kQuaternionAttribute})
    schema.parser_->known_attributes_[name] = true;
  for (const char* name :
       {"offset64", "vector64", kAnyKeyAttribute, kTagTypeAttribute, kTagNumbersAttribute}) {
    schema.parser_->known_attributes_[name] = true;
  }
  for (const char* name : kBounds) schema.parser_->known_attributes_[name] = true;

  IncludeLoader loader;
  if (!ParseAllFeatures(*schema.parser_, text, dirs.data(), path)) {
    MB_RETURN_IF_ERROR(loader.status);
    return absl::InvalidArgumentError(absl::StripAsciiWhitespace(schema.parser_->error_));
  }
  schema.files_ = {path};
  MB_RETURN_IF_ERROR(schema.RestoreKeys());
  for (const std::string& file : loader.files) {
    const auto same = [&](const std::string& known) {
      std::error_code ignored;
      return std::filesystem::equivalent(known, file, ignored);
    };
    if (std::ranges::none_of(schema.files_, same)) schema.files_.push_back(file);
  }
  return schema;
}

absl::Status SchemaFile::RestoreKeys() {
  for (flatbuffers::StructDef* object : parser_->structs_.vec) {
    for (flatbuffers::FieldDef* field : object->fields.vec) {
      if (field->attributes.Lookup(kAnyKeyAttribute) == nullptr) continue;
      const flatbuffers::Type& type = field->value.type;
      const bool scalar = flatbuffers::IsScalar(type.base_type) && !field->IsOptional();
      if (!scalar && !flatbuffers::IsStruct(type) && !flatbuffers::IsArray(type))
        return ErrorAt(*object, field->name,
                       "a key must be a string, a struct, or a scalar that is not optional");
      if (object->has_key) return ErrorAt(*object, field->name, "only one field may be the key");
      object->has_key = field->key = true;
    }
  }
  return absl::OkStatus();
}

bool SchemaFile::Declares(const std::string& attribute) const {
  return !parser_->known_attributes_.at(attribute);
}

absl::Status SchemaFile::ErrorAt(const flatbuffers::Definition& definition,
                                 const std::string& field, const std::string& cause) const {
  const std::string& path = definition.file.empty() ? files_[0] : definition.file;
  const int line = LineOf(ReadText(path).value_or(""), definition.name, field);
  return absl::InvalidArgumentError(absl::StrCat(path, ":", line, ": error: ", FullName(definition),
                                                 field.empty() ? "" : ".", field, ": ", cause));
}

std::string FullName(const flatbuffers::Definition& definition) {
  return definition.defined_namespace->GetFullyQualifiedName(definition.name);
}

}  // namespace mirrorbus::schema
