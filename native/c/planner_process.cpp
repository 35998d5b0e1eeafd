#include "c/planner_process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <vector>

namespace tilewise::c {
namespace {

// The first process only starts the second, which would otherwise keep the program's pipes open.
constexpr char kProgram[] = R"(# tilewise's planner
import os, sys
if os.fork():
    os._exit(0)
os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
sys.path.insert(0, sys.argv[1])
from tilewise.blas.server import serve
serve())";

// The folder that holds the package. It is found at once, as the library's path may be relative.
const std::filesystem::path& site = *new auto([] {
  Dl_info library;
  dladdr(kProgram, &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored)
      .parent_path()
      .parent_path()
      .parent_path();
}());

std::string find_interpreter() {
  if (const char* named = std::getenv("TILEWISE_PYTHON"); named && *named) return named;
  // The packages of an environment are in lib/pythonX.Y/site-packages.
  const std::string own = (site / "../../../bin" / TILEWISE_INTERPRETER).lexically_normal();
  const bool has_own = site.filename() == "site-packages" && access(own.c_str(), X_OK) == 0;
  return has_own ? own : TILEWISE_INTERPRETER;
}

int seconds_of_patience() {
  const char* given = std::getenv("TILEWISE_PLANNER_TIMEOUT");
  return given && std::atoi(given) > 0 ? std::min(std::atoi(given), 86400) : 120;
}

std::string without_hook(const std::string& preloads) {
  std::string kept;
  for (size_t start = 0, end; start < preloads.size(); start = end + 1) {
    end = std::min(preloads.find_first_of(": ", start), preloads.size());
    const std::filesystem::path library = preloads.substr(start, end - start);
    if (!library.empty() && library.filename() != "libtilewise_hook.so") {
      kept += (kept.empty() ? "" : ":") + library.string();
    }
  }
  return kept;
}

// The planner is itself neither hooked nor accelerated, and needs no threads of NumPy's.
std::vector<std::string> planner_environment() {
  std::vector<std::string> kept{"OPENBLAS_NUM_THREADS=1"};
  for (char** entry = environ; entry && *entry; ++entry) {
    const auto starts = [&](const char* x) { return std::strncmp(*entry, x, std::strlen(x)) == 0; };
    if (starts("LD_PRELOAD=")) {
      kept.push_back("LD_PRELOAD=" + without_hook(std::strchr(*entry, '=') + 1));
    } else if (!starts("TILEWISE_RUN") && !starts("OPENBLAS_NUM_THREADS=")) {
      kept.push_back(*entry);
    }
  }
  return kept;
}

// A program that has closed its standard streams must not find our files in their place.
int above_standard_streams(int file) {
  if (file < 0 || file > STDERR_FILENO) return file;
  const int moved = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(file);
  return moved;
}

std::string last_line_of(int file) {
  std::string text(400, '\0');
  const off_t start = std::max<off_t>(lseek(file, 0, SEEK_END) - text.size(), 0);
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), start), 0));
  text.erase(text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1);
}

}  // namespace

void OwnFile::take(int number) {
  struct stat status{};
  fstat(number_ = above_standard_streams(number), &status);
  device_ = status.st_dev, inode_ = status.st_ino;
}

bool OwnFile::is_open() const {
  struct stat status;
  return fstat(number_, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

void OwnFile::close() {
  if (is_open()) ::close(number_);
  number_ = -1;
}

int64_t PlannerProcess::start() {
  disconnect();
  interpreter_ = find_interpreter(), has_greeted_ = false;
  int ends[2];
  errors_.take(memfd_create("tilewise planner", MFD_CLOEXEC));
  if (errors_ < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    lose(std::string("cannot start: ") + std::strerror(errno));
  }
  socket_.take(ends[0]);
  spawn(above_standard_streams(ends[1]));
  char greeting[8];
  receive(greeting, sizeof greeting);
  if (std::memcmp(greeting, "tilewise", sizeof greeting) != 0) lose("is another program", true);
  const int64_t number = receive_word();
  reap_starter();
  has_greeted_ = true;
  return number;
}

void PlannerProcess::spawn(int its_socket) {
  std::vector<std::string> variables = planner_environment();
  std::vector<char*> environment;
  for (std::string& variable : variables) environment.push_back(variable.data());
  environment.push_back(nullptr);
  const char* arguments[] = {interpreter_.c_str(), "-P", "-c", kProgram, site.c_str(), nullptr};

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, its_socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors_, STDERR_FILENO);
  // In a session of its own, it gets none of the signals that a terminal sends to the program.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&group_, arguments[0], &files, &attributes,
                                 const_cast<char**>(arguments), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(its_socket);
  if (error) group_ = 0, lose(std::string("cannot start: ") + std::strerror(error));
}

void PlannerProcess::reap_starter() {
  // One that still runs is a wrapper around the interpreter, which is about to end.
  for (int tries = 0; tries < 1000 && waitpid(group_, nullptr, WNOHANG) == 0; ++tries) usleep(1000);
}

void PlannerProcess::disconnect() {
  socket_.close(), errors_.close();
  group_ = 0;
}

void PlannerProcess::lose(const std::string& how, bool must_kill) {
  // While its end of the socket is open, the number of its group cannot have gone to another.
  if (must_kill) kill(-group_, SIGKILL);
  if (group_ && !has_greeted_) reap_starter();
  const std::string words = last_line_of(errors_);
  disconnect();
  std::string cause = "the planner (" + interpreter_ + ") " + how;
  if (!words.empty()) cause += ": " + words;
  if (has_greeted_) throw PlannerLost(TILEWISE_STATUS_EXECUTION_FAILED, cause);
  throw PlannerLost(TILEWISE_STATUS_NOT_INITIALIZED,
                    cause + "; set TILEWISE_PYTHON to the Python that tilewise is installed in");
}

void PlannerProcess::await(short events) {
  using namespace std::chrono;
  const int patience = seconds_of_patience();
  const auto deadline = steady_clock::now() + seconds(patience);
  pollfd watched{socket_, events, 0};
  for (int64_t left = 1; left > 0;) {  // A signal ends a poll early.
    left = duration_cast<milliseconds>(deadline - steady_clock::now()).count();
    if (poll(&watched, 1, std::max<int64_t>(left, 0)) > 0) return;
  }
  lose("gave no answer in " + std::to_string(patience) + " s", true);
}

void PlannerProcess::send(const std::string& request) {
  for (size_t done = 0; done < request.size();) {
    await(POLLOUT);
    const ssize_t sent =
        ::send(socket_, request.data() + done, request.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) lose("has ended");
    done += std::max<ssize_t>(sent, 0);
  }
}

void PlannerProcess::receive(void* target, size_t size) {
  for (size_t done = 0; done < size;) {
    await(POLLIN);
    const ssize_t got = recv(socket_, static_cast<char*>(target) + done, size - done, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN)) lose("has ended");
    done += std::max<ssize_t>(got, 0);
  }
}

int64_t PlannerProcess::receive_word() {
  int64_t word;
  receive(&word, sizeof word);
  return word;
}

std::string PlannerProcess::receive_text() {
  std::string text(receive_word(), '\0');
  receive(text.data(), text.size());
  return text;
}

}  // namespace tilewise::c
