// The whole terminal, for as long as `top` runs.
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <optional>
#include <string>
#include <vector>

#include "bindings/cli/io/console.h"

namespace mirrorbus::cli {

class TopScreen {
 public:
  explicit TopScreen(StandardOutput& output);
  TopScreen(const TopScreen&) = delete;
  TopScreen& operator=(const TopScreen&) = delete;
  ~TopScreen();

  static winsize Size();
  // A line that follows an empty one is a heading.
  void Show(const std::vector<std::string>& lines);

  pollfd keys() const { return modes_ ? pollfd{.fd = 0, .events = POLLIN} : kNoFile; }
  // Call it when keys() is ready.
  static bool QuitPressed();

 private:
  StandardOutput& output_;
  std::optional<termios> modes_;  // To restore, if standard input is a terminal.
};

}  // namespace mirrorbus::cli
