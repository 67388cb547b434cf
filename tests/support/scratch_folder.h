// A temporary folder, removed with its contents when dropped.
#pragma once

#include <string>
#include <string_view>

namespace mirrorbus::test {

class ScratchFolder {
 public:
  ScratchFolder();
  explicit ScratchFolder(const std::string& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  std::string Path(std::string_view name) const;
  // Makes the file and any folders on the way to it, and returns its path.
  std::string Write(std::string_view name, std::string_view contents) const;

 private:
  std::string path_;
};

std::string ReadFile(const std::string& path);

}  // namespace mirrorbus::test
