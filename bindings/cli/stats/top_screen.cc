#include "bindings/cli/stats/top_screen.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"

namespace mirrorbus::cli {
namespace {

// The alternate screen, with no cursor, on which long lines are cut instead of wrapped.
constexpr char kEnterScreen[] = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr char kLeaveScreen[] = "\x1b[?7h\x1b[?25h\x1b[?1049l";
constexpr size_t kUsualHeight = 24;
constexpr size_t kUsualWidth = 80;

}  // namespace

TopScreen::TopScreen(StandardOutput& output) : output_(output) {
  if (termios modes = {}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    modes_ = modes;
    modes.c_lflag &= ~(ICANON | ECHO);
    modes.c_cc[VSUSP] = modes.c_cc[VQUIT] = _POSIX_VDISABLE;  // Either would skip the destructor.
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  output_.Write(kEnterScreen);
}

TopScreen::~TopScreen() {
  output_.Write(kLeaveScreen);
  output_.Flush();
  if (modes_) tcsetattr(STDIN_FILENO, TCSANOW, &*modes_);
}

winsize TopScreen::Size() {
  winsize size = {};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  if (size.ws_row == 0) size.ws_row = kUsualHeight;
  if (size.ws_col == 0) size.ws_col = kUsualWidth;
  return size;
}

void TopScreen::Show(const std::vector<std::string>& lines) {
  std::string text = "\x1b[H\x1b[J";
  for (size_t i = 0; i < lines.size(); ++i) {
    const bool heading = i > 0 && lines[i - 1].empty();
    absl::StrAppend(&text, i > 0 ? "\n" : "", heading ? "\x1b[7m" : "", lines[i],
                    heading ? "\x1b[m" : "");
  }
  output_.Write(text);
  output_.Flush();
}

bool TopScreen::QuitPressed() {
  char key = 0;
  return read(STDIN_FILENO, &key, 1) != 1 || key == 'q';
}

}  // namespace mirrorbus::cli
