// A program run with its standard streams on pipes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/support/descriptor.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/wait.h"

namespace mirrorbus::test {

// Killed when dropped. A thread collects its output, so it never blocks on a full pipe.
class ChildProcess {
 public:
  using Timeout = std::chrono::nanoseconds;

  // `command` starts with a path, or a name on PATH. `environment` holds NAME=VALUE entries that
  // override this process's own. Throws if the program cannot be started. Unless they
  // set XDG_STATE_HOME, that is an empty folder, so no broker finds or leaves state in the user's.
  explicit ChildProcess(std::vector<std::string> command,
                        std::vector<std::string> environment = {});
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }

  // False if the child no longer reads its input.
  bool Write(std::string_view text);
  void CloseInput() { input_.Close(); }

  // The next line, without its newline. Nothing if the stream ends or the timeout passes first.
  std::optional<std::string> ReadLine(Timeout timeout = kPatience);
  std::optional<std::string> ReadErrorLine(Timeout timeout = kPatience);
  // All that it has written so far, lines already read included. Complete once Wait succeeds.
  std::string output() const;
  std::string errors() const;

  void Signal(int signal);
  // SIGSTOP, which has taken effect on return, and SIGCONT.
  void Pause();
  void Resume();
  // SIGKILL. The process is gone on return.
  void Kill();
  // The exit code, or 128 plus the signal that ended it. Nothing if it still runs at the timeout.
  std::optional<int> Wait(Timeout timeout = kPatience);
  bool Running() { return !Reap(); }

  size_t ResidentBytes() const;

 private:
  struct Stream {
    Descriptor pipe;
    std::string text;
    size_t consumed = 0;
    bool ended = false;
  };

  void Collect();
  std::optional<std::string> NextLine(Stream& stream, Timeout timeout);
  bool Reap();

  const ScratchFolder state_home_;
  pid_t pid_ = 0;
  std::optional<int> exit_code_;
  Descriptor input_;
  Descriptor stop_;
  mutable std::mutex mutex_;  // Guards the streams.
  std::condition_variable arrived_;
  Stream output_;
  Stream errors_;
  std::thread collector_;
};

size_t ResidentBytes(pid_t pid);

}  // namespace mirrorbus::test
