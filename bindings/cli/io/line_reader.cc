#include "bindings/cli/io/line_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"

namespace mirrorbus::cli {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

LineReader::~LineReader() {
  if (owns_fd_) close(fd_);
}

absl::Status LineReader::Open(const std::string& path) {
  owns_fd_ = path != "-";
  name_ = owns_fd_ ? path : "standard input";
  // Without O_NONBLOCK, opening a named pipe waits for its writer.
  fd_ = owns_fd_ ? open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : STDIN_FILENO;
  return fd_ < 0 ? absl::ErrnoToStatus(errno, "cannot open " + path) : absl::OkStatus();
}

std::optional<std::string_view> LineReader::Next() {
  while (start_ < buffer_.size()) {
    searched_ = std::min(buffer_.find('\n', searched_), buffer_.size());
    if (searched_ == buffer_.size() && !ended_) break;
    std::string_view line = std::string_view(buffer_).substr(start_, searched_ - start_);
    start_ = searched_ = std::min(searched_ + 1, buffer_.size());
    ++line_;
    // On any line, since files get joined with `cat`.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.find_first_not_of(" \t\r") != std::string_view::npos) return line;
  }
  return std::nullopt;
}

std::optional<std::string_view> LineReader::Peek() {
  const std::optional<std::string_view> line = Next();
  if (!line) return line;
  start_ = searched_ = line->data() - buffer_.data();
  --line_;
  return line;
}

absl::Status LineReader::Read() {
  buffer_.erase(0, start_);
  searched_ -= start_;
  start_ = 0;
  const size_t held = buffer_.size();
  if (held > kMaxLineBytes) {
    ++line_;
    return absl::OutOfRangeError(
        absl::StrCat(Where(), ": the line is longer than ", kMaxLineBytes >> 20, " MiB"));
  }
  const size_t room = std::min(kReadBytes, kMaxLineBytes + 1 - held);
  buffer_.resize(held + room);
  const ssize_t size = read(fd_, buffer_.data() + held, room);
  const int error = errno;
  buffer_.resize(held + std::max<ssize_t>(size, 0));
  ended_ = size == 0;
  if (size >= 0 || error == EINTR || error == EAGAIN) return absl::OkStatus();
  return absl::ErrnoToStatus(error, "cannot read " + name_);
}

std::string LineReader::Where() const { return absl::StrCat(name_, ":", line_); }

}  // namespace mirrorbus::cli
