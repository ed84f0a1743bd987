#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <mutex>
#include <system_error>

#include "base/descriptor.h"
#include "base/environ.h"
#include "base/process.h"
#include "base/text.h"
#include "discover/platform.h"

namespace gpulane::discover {
namespace {

using End = ChildResult::End;

struct Starting {
  std::mutex mutex;
};

struct Pipe {
  Descriptor read, write;

  // The ends stay clear of 0 to 2, which a daemon may have closed and the child needs.
  bool open() {
    int ends[2];
    if (pipe(ends) != 0) return false;
    Descriptor first(ends[0]), second(ends[1]);
    read.reset(fcntl(ends[0], F_DUPFD_CLOEXEC, 3));
    write.reset(fcntl(ends[1], F_DUPFD_CLOEXEC, 3));
    return read && write;
  }
};

class Child {
 public:
  Child() { posix_spawn_file_actions_init(&actions_); }
  Child(const Child&) = delete;
  ~Child() {
    posix_spawn_file_actions_destroy(&actions_);
    if (ended()) return;
    kill(pid_, SIGKILL);
    while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // 0, or an errno value.
  int start(const std::vector<std::string>& command, int input, int output) {
    posix_spawn_file_actions_adddup2(&actions_, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions_, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions_, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    std::vector<char*> arguments;
    for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
    arguments.push_back(nullptr);
    int error = posix_spawn(&pid_, arguments[0], &actions_, nullptr, arguments.data(), environ);
    running_ = error == 0;
    return error;
  }

  // If the application reaps children itself, waitpid fails and the status stays unknown.
  bool ended() {
    if (running_ && waitpid(pid_, &status_, WNOHANG) != 0) running_ = false;
    return !running_;
  }

  std::string how_it_ended() const {
    if (WIFSIGNALED(status_)) {
      return concat("signal ", WTERMSIG(status_), ", ", strsignal(WTERMSIG(status_)));
    }
    return status_ ? concat("exit status ", WEXITSTATUS(status_)) : "it exited without an answer";
  }

 private:
  posix_spawn_file_actions_t actions_;
  pid_t pid_ = 0;
  int status_ = 0;
  bool running_ = false;
};

}  // namespace

ChildResult run_child(const std::vector<std::string>& command, Clock::time_point deadline,
                      bool (*complete)(std::string_view output)) {
  Pipe input, output;
  Child child;
  int error;
  {
    // A new pipe can be inherited for a moment, and two children that held each other's would never end.
    std::lock_guard lock(per_process<Starting>().mutex);
    error =
        input.open() && output.open() ? child.start(command, input.read.get(), output.write.get()) : errno;
  }
  if (error) return {End::not_started, std::generic_category().message(error)};

  // The end of the file says nothing, since any fork of this process holds the pipe open.
  std::string text;
  while (Clock::now() < deadline) {
    bool ended = child.ended();
    pollfd readable{output.read.get(), POLLIN, 0};
    if (poll(&readable, 1, ended ? 0 : 10) > 0) {
      char buffer[4096];
      ssize_t count = read(readable.fd, buffer, sizeof buffer);
      if (count > 0) text.append(buffer, static_cast<size_t>(count));
      if (complete(text)) return {End::answered, text};
    } else if (ended) {
      return {End::died, child.how_it_ended()};
    }
  }
  return {End::timed_out, ""};
}

}  // namespace gpulane::discover
