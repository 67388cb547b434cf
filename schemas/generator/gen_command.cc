#include "schemas/generator/gen_command.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "schemas/generator/generate_cpp.h"
#include "schemas/generator/parse_schema.h"
#include "schemas/status_macros.h"

namespace mirrorbus::schema {
namespace {

namespace fs = std::filesystem;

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

absl::Status RunGen(const GenArguments& arguments) {
  if (arguments.language != "cpp") {
    return absl::InvalidArgumentError("only cpp is supported, not " + arguments.language);
  }
  MB_ASSIGN_OR_RETURN(const ParsedSchema parsed,
                      ParseSchema(arguments.schema, arguments.include_dirs, arguments.types));
  const fs::path header =
      fs::path(arguments.out_dir) / (fs::path(arguments.schema).stem().string() + "_mirrorbus.h");
  MB_RETURN_IF_ERROR(WriteIfChanged(header, GenerateCpp(parsed)));
  if (arguments.depfile.empty()) return absl::OkStatus();
  std::string rule = InMakeSyntax(header) + ":";
  for (const std::string& file : parsed.files) absl::StrAppend(&rule, " ", InMakeSyntax(file));
  return WriteIfChanged(arguments.depfile, rule + "\n");
}

}  // namespace mirrorbus::schema
