// The Python process that plans for this one. blas/server.py is its program.
//
// It is no child of ours, so a program that waits for all its children does not wait for it. It
// ends when our end of the socket closes, as it does however this process ends.
#pragma once

#include <sys/types.h>

#include <string>

#include "c/failure.h"

namespace tilewise::c {

// The process has not started, has ended, or has fallen silent.
struct PlannerLost : Failure {
  using Failure::Failure;
};

// A program may close all its files, and so give this one's number to another.
class OwnFile {
 public:
  void take(int number);
  bool is_open() const;
  void close();
  operator int() const { return number_; }

 private:
  int number_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

class PlannerProcess {
 public:
  bool is_running() const { return socket_.is_open(); }
  // Returns its greeting's one number.
  int64_t start();
  // Only closes files, so the child of a fork may call it.
  void disconnect();

  // These disconnect before they throw.
  void send(const std::string& request);
  int64_t receive_word();
  std::string receive_text();

 private:
  void spawn(int its_socket);
  void await(short events);
  void receive(void* target, size_t size);
  void reap_starter();
  [[noreturn]] void lose(const std::string& how, bool must_kill = false);

  std::string interpreter_;
  OwnFile socket_;
  OwnFile errors_;  // A file that holds its standard error.
  pid_t group_ = 0;
  bool has_greeted_ = false;
};

}  // namespace tilewise::c
