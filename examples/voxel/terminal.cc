#include "examples/voxel/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <string_view>

namespace voxel {
namespace {

// The alternate screen, with no cursor and no wrapping of long lines.
constexpr std::string_view kEnter = "\033[?1049h\033[?25l\033[?7l";
constexpr std::string_view kLeave = "\033[0m\033[?7h\033[?25h\033[?1049l";
constexpr std::array kFatalSignals = {SIGHUP, SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGBUS,
                                      SIGFPE, SIGSEGV, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2};

termios original;

void Write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written < 0 && errno != EINTR) return;
    if (written > 0) text.remove_prefix(written);
  }
}

void Restore() {
  Write(kLeave);
  tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
}

void RestoreAndDie(int signal) {
  Restore();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void ReplaceHandlers(void (*from)(int), void (*to)(int)) {
  for (const int signal : kFatalSignals) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == from) {
      std::signal(signal, to);
    }
  }
}

}  // namespace

Terminal::Terminal() {
  if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &original) != 0) {
    throw std::runtime_error("playing needs a terminal");
  }
  ReplaceHandlers(SIG_DFL, RestoreAndDie);
  termios raw = original;
  raw.c_lflag &= ~(ICANON | ECHO);
  raw.c_cc[VMIN] = 1;
  // Ctrl-S and Ctrl-Z would stop a server in this process too.
  raw.c_iflag &= ~IXON;
  raw.c_cc[VSUSP] = _POSIX_VDISABLE;
  tcsetattr(STDIN_FILENO, TCSAFLUSH, &raw);
  Write(kEnter);
}

Terminal::~Terminal() {
  Restore();
  ReplaceHandlers(RestoreAndDie, SIG_DFL);
}

Terminal::Size Terminal::CurrentSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return {};
  return {size.ws_col, size.ws_row};
}

std::string Terminal::ReadKeys() {
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, 0) <= 0) return "";
  std::array<char, 256> bytes{};
  const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (count <= 0) return "q";

  std::string keys;
  for (const char byte : std::string_view(bytes.data(), count)) {
    if (byte == '\033') {
      escape_ = Escape::kStarted;
    } else if (escape_ == Escape::kStarted && (byte == '[' || byte == 'O')) {
      escape_ = Escape::kInSequence;
    } else if (escape_ != Escape::kInSequence) {
      escape_ = Escape::kNone;
      keys += byte;
    } else if (byte >= '@') {  // The last byte of a sequence.
      escape_ = Escape::kNone;
      if (byte >= 'A' && byte <= 'D') keys += "wsda"[byte - 'A'];
    }
  }
  return keys;
}

void Terminal::Show(const std::vector<std::string>& lines) {
  std::string text;
  if (const Size size = CurrentSize(); size != shown_size_ || lines.size() != shown_.size()) {
    shown_size_ = size;
    shown_.assign(lines.size(), "");
    text = "\033[2J";
  }
  for (size_t row = 0; row < lines.size(); ++row) {
    if (lines[row] == shown_[row]) continue;
    text += "\033[" + std::to_string(row + 1) + "H\033[K" + lines[row] + "\033[0m";
  }
  shown_ = lines;
  Write(text);
}

}  // namespace voxel
