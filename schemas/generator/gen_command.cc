#include "schemas/generator/gen_command.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "schemas/generator/cpp/generate_cpp.h"
#include "schemas/generator/generate_python.h"
#include "schemas/generator/generate_ts.h"
#include "schemas/generator/parse/parse_schema.h"
#include "schemas/status_macros.h"

namespace mirrorbus::schema {
namespace {

namespace fs = std::filesystem;

struct Language {
  const char* name;
  const char* ending;
  std::string (*generate)(const ParsedSchema&);
  bool names_module = false;  // The file's name must be an identifier.
};

constexpr std::array kLanguages = {
    Language{"cpp", "_mirrorbus.h", GenerateCpp},
    Language{"python", "_mirrorbus.py", GeneratePython, true},
    Language{"ts", "_mirrorbus.ts", GenerateTs},
};

const Language* FindLanguage(const std::string& name) {
  const auto found = std::ranges::find(kLanguages, name, &Language::name);
  return found != kLanguages.end() ? &*found : nullptr;
}

std::string FileName(const std::string& schema, const Language& language) {
  std::string stem = fs::path(schema).stem().string();
  if (language.names_module) {
    std::ranges::replace_if(
        stem, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c); }, '_');
    if (absl::ascii_isdigit(stem[0])) stem = absl::StrCat("_", stem);
  }
  return absl::StrCat(stem, language.ending);
}

absl::Status CannotWrite(const fs::path& path, const std::string& cause) {
  return absl::UnavailableError(absl::StrCat("cannot write ", path.string(), ": ", cause));
}

bool Holds(const fs::path& path, const std::string& text) {
  std::error_code error;
  if (fs::file_size(path, error) != text.size()) return false;
  std::ifstream file(path, std::ios::binary);
  return std::string(std::istreambuf_iterator<char>(file), {}) == text;
}

absl::Status WriteIfChanged(const fs::path& path, const std::string& text) {
  if (Holds(path, text)) return absl::OkStatus();
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) return CannotWrite(path, error.message());
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  return file ? absl::OkStatus() : CannotWrite(path, std::strerror(errno));
}

std::string InMakeSyntax(const fs::path& path) {
  std::error_code ignored;
  return absl::StrReplaceAll(fs::absolute(path, ignored).lexically_normal().string(),
                             {{" ", "\\ "}, {"#", "\\#"}, {"$", "$$"}});
}

}  // namespace

absl::Status CheckLanguage(const std::string& name) {
  if (FindLanguage(name) != nullptr) return absl::OkStatus();
  const auto name_of = [](std::string* out, const Language& known) { out->append(known.name); };
  return absl::InvalidArgumentError(
      absl::StrCat("the languages are ", absl::StrJoin(kLanguages, ", ", name_of), "; not ", name));
}

absl::Status RunGen(const GenArguments& arguments) {
  MB_RETURN_IF_ERROR(CheckLanguage(arguments.language));
  const Language& language = *FindLanguage(arguments.language);
  MB_ASSIGN_OR_RETURN(const ParsedSchema parsed,
                      ParseSchema(arguments.schema, arguments.include_dirs, arguments.types));
  const fs::path output = fs::path(arguments.out_dir) / FileName(arguments.schema, language);
  MB_RETURN_IF_ERROR(WriteIfChanged(output, language.generate(parsed)));
  if (arguments.depfile.empty()) return absl::OkStatus();
  std::string rule = InMakeSyntax(output) + ":";
  for (const std::string& file : parsed.files) absl::StrAppend(&rule, " ", InMakeSyntax(file));
  return WriteIfChanged(arguments.depfile, rule + "\n");
}

}  // namespace mirrorbus::schema
