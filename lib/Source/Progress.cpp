//===- Progress.cpp - A line that shows a long compile is alive -----------===//

#include "Source/Progress.h"

#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

using namespace llvm;
using namespace std::chrono_literals;

namespace serrate {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto quietTime = 1s;
constexpr auto frameTime = 100ms;

/// A failure to write is of no interest here; `llvm::errs` would die of it.
void writeToTerminal(StringRef text) {
  std::ignore = ::write(STDERR_FILENO, text.data(), text.size());
}

bool isTerminal() {
  const char *kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) && !(kind && StringRef(kind) == "dumb");
}

/// A job in the background would draw over the shell's prompt.
bool isInForeground() {
  pid_t group = tcgetpgrp(STDERR_FILENO);
  return group < 0 || group == getpgrp();
}

/// The last line of the terminal. All but `get` need the mutex.
struct Line {
  /// It is never destroyed, since a thread may still compile at exit. A forked
  /// child starts afresh, as the thread that holds the mutex is not there.
  static Line &get() {
    static Line *line = [] {
      pthread_atfork(nullptr, nullptr, [] { line = new Line; });
      return new Line;
    }();
    return *line;
  }

  void draw(Clock::duration elapsed) {
    if (Clock::now() < quietUntil || !isInForeground())
      return;
    StringRef spinner = "|/-\\";
    std::string text = formatv("{0} {1} ({2} s)",
                               spinner[elapsed / frameTime % spinner.size()],
                               stage, elapsed / 1s);
    // A line that wraps can't be erased.
    winsize window{};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
      text.resize(std::min<size_t>(text.size(), window.ws_col - 1));
    writeToTerminal("\r" + text + "\x1b[K");
    isDrawn = true;
  }

  void erase() {
    if (std::exchange(isDrawn, false))
      writeToTerminal("\r\x1b[K");
  }

  std::mutex mutex;
  std::string stage;
  Clock::time_point quietUntil;
  bool isDrawn = false;
  /// The Progress::Ticker that draws it.
  std::weak_ptr<void> ticker;
};

class ErasingStream : public raw_ostream {
public:
  ErasingStream() : raw_ostream(/*unbuffered=*/true) { enable_colors(true); }

  bool is_displayed() const override { return llvm::errs().is_displayed(); }
  bool has_colors() const override { return llvm::errs().has_colors(); }

private:
  void write_impl(const char *text, size_t size) override {
    Line &line = Line::get();
    std::scoped_lock lock(line.mutex);
    line.erase();
    // A diagnostic comes in several pieces.
    line.quietUntil = Clock::now() + quietTime;
    llvm::errs().write(text, size);
  }

  uint64_t current_pos() const override { return llvm::errs().tell(); }
};

} // namespace

class Progress::Ticker {
public:
  ~Ticker() {
    {
      std::scoped_lock lock(line.mutex);
      isDone = true;
      line.erase();
    }
    done.notify_one();
    thread.join();
  }

private:
  void run() {
    std::unique_lock lock(line.mutex);
    Clock::duration pause = quietTime;
    for (; !done.wait_for(lock, pause, [&] { return isDone; });
         pause = frameTime)
      line.draw(Clock::now() - start);
  }

  Line &line = Line::get();
  Clock::time_point start = Clock::now();
  std::condition_variable done;
  bool isDone = false;
  std::thread thread{[this] { run(); }};
};

Progress::Progress(bool isWanted) {
  if (!isWanted || !isTerminal())
    return;
  Line &line = Line::get();
  std::scoped_lock lock(line.mutex);
  ticker = std::static_pointer_cast<Ticker>(line.ticker.lock());
  if (!ticker) {
    line.stage = "Compiling";
    line.ticker = ticker = std::make_shared<Ticker>();
  }
}

Progress::~Progress() = default;

void Progress::setStage(StringRef stage) {
  Line &line = Line::get();
  std::scoped_lock lock(line.mutex);
  line.stage = stage;
}

raw_ostream &Progress::errs() {
  static ErasingStream stream;
  return stream;
}

} // namespace serrate
