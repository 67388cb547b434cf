// Lines from a file or a pipe, without ever waiting for more.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace mirrorbus::cli {

inline constexpr size_t kMaxLineBytes = size_t{128} << 20;

class LineReader {
 public:
  LineReader() = default;
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  // "-" is standard input.
  absl::Status Open(const std::string& path);

  // The next line that is not blank, if it has arrived. It is valid until the next Read.
  std::optional<std::string_view> Next();
  // As Next, but the line is not consumed.
  std::optional<std::string_view> Peek();
  // Call it when Next has nothing and fd() is readable.
  absl::Status Read();

  int fd() const { return fd_; }
  // All input has arrived, though Next may still have lines.
  bool ended() const { return ended_; }
  // "FILE:LINE" of the last line.
  std::string Where() const;

 private:
  int fd_ = -1;
  bool owns_fd_ = false;
  std::string name_;
  std::string buffer_;
  size_t start_ = 0;     // Of the next line.
  size_t searched_ = 0;  // There is no newline from start_ up to here.
  uint64_t line_ = 0;
  bool ended_ = false;
};

}  // namespace mirrorbus::cli
