#include "bindings/cli/io/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "bindings/cli/json/json.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr size_t kBufferBytes = size_t{64} << 10;
// After a request to stop, how long a reader has to take the rest of a commit.
constexpr std::chrono::milliseconds kStopGrace(500);

}  // namespace

void HoldClosedStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Opened the wrong way round, so that using it still fails.
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto first = static_cast<uint8_t>(text[0]);
    const std::string_view letter = text.substr(0, std::max(1, std::countl_one(first)));
    std::string as_json;
    const bool c1_control = letter >= "\xC2\x80" && letter <= "\xC2\x9F";
    if (first < 0x80 ? !absl::ascii_iscntrl(first)
                     : !c1_control && AppendJsonString(letter, as_json)) {
      shown += letter;
      text.remove_prefix(letter.size());
    } else {
      absl::StrAppend(&shown, "\\x", absl::Hex(first, absl::kZeroPad2));
      text.remove_prefix(1);
    }
  }
  return shown;
}

void Note(std::string_view message) {
  std::string text;
  for (const absl::string_view line : absl::StrSplit(Absl(message), '\n', absl::SkipEmpty())) {
    absl::StrAppend(&text, text.empty() ? "mirrorbus: " : "  ",
                    Printable({line.data(), line.size()}), "\n");
  }
  std::fputs(text.c_str(), stderr);
}

int ExitCode(const absl::Status& status, int on_failure) {
  if (status.ok()) return kSuccess;
  Note(std::string(status.message()));
  return on_failure;
}

void StandardOutput::Write(std::string_view text) {
  buffer_ += text;
  if (buffer_.size() >= kBufferBytes) Flush();
}

void StandardOutput::Flush() {
  for (std::string_view rest = buffer_; !rest.empty() && !ended_;) {
    if (StopRequested() && !give_up_) give_up_ = After(kStopGrace);
    const Clock::time_point deadline = give_up_.value_or(kNever);
    if (!WaitFor({.fd = STDOUT_FILENO, .events = POLLOUT}, deadline)) {
      ended_ = Clock::now() >= deadline;
      continue;
    }
    // A pipe that is writable takes this much without blocking.
    const ssize_t size = write(STDOUT_FILENO, rest.data(), std::min<size_t>(rest.size(), PIPE_BUF));
    if (size >= 0) {
      rest.remove_prefix(size);
    } else if (errno != EINTR && errno != EAGAIN) {
      ended_ = true;
      if (errno != EPIPE) status_ = absl::ErrnoToStatus(errno, "cannot write to standard output");
    }
  }
  buffer_.clear();
}

absl::Status Print(std::string_view text) {
  StandardOutput output;
  output.Write(text);
  output.Flush();
  return output.status();
}

}  // namespace mirrorbus::cli
