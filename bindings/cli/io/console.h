// Data to standard output, and messages to standard error.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "bindings/cli/io/events.h"

namespace mirrorbus::cli {

// Keeps a standard stream that is closed from turning into the next file or socket opened.
void HoldClosedStreams();

// With control characters, and bytes that are not UTF-8, as \xNN, so that others' text cannot steer
// a terminal.
std::string Printable(std::string_view text);

// "mirrorbus: MESSAGE". Further lines are indented, so that none can pose as a message.
void Note(std::string_view message);

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kBadUsage = 2;

// Prints the cause of a failure, and returns the exit code for the status.
int ExitCode(const absl::Status& status, int on_failure = kFailure);
inline int ExitCode(int code) { return code; }

// Standard output, which waits for a slow reader, but only briefly once a stop is requested.
class StandardOutput {
 public:
  // Text is dropped once output has ended.
  void Write(std::string_view text);
  void Flush();

  // Nobody reads any more, or a write failed.
  bool ended() const { return ended_; }
  // A reader that leaves early, as `head` does, is no failure.
  const absl::Status& status() const { return status_; }

 private:
  std::string buffer_;
  std::optional<Clock::time_point> give_up_;
  bool ended_ = false;
  absl::Status status_;
};

// Writes all of a command's output.
absl::Status Print(std::string_view text);

}  // namespace mirrorbus::cli
