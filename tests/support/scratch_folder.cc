#include "tests/support/scratch_folder.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "tests/support/descriptor.h"

namespace mirrorbus::test {

ScratchFolder::ScratchFolder() : ScratchFolder(std::filesystem::temp_directory_path()) {}

ScratchFolder::ScratchFolder(const std::string& parent) : path_(parent + "/mirrorbus-XXXXXX") {
  Checked(mkdtemp(path_.data()) == nullptr ? -1 : 0, "mkdtemp");
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::Path(std::string_view name) const {
  return std::filesystem::path(path_) / name;
}

std::string ScratchFolder::Write(std::string_view name, std::string_view contents) const {
  const std::filesystem::path file = Path(name);
  std::filesystem::create_directories(file.parent_path());
  if (!(std::ofstream(file, std::ios::binary) << contents << std::flush)) {
    throw std::runtime_error("cannot write " + file.string());
  }
  return file;
}

std::string ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

}  // namespace mirrorbus::test
