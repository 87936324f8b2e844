//===- Files.cpp - The files of the commands ------------------------------===//

#include "Support/Files.h"

#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <filesystem>

using namespace llvm;
using namespace serrate;

std::unique_ptr<MemoryBuffer>
serrate::dropByteOrderMark(std::unique_ptr<MemoryBuffer> file) {
  StringRef text = file->getBuffer();
  ArrayRef<char> bytes(text.data(), text.size());
  std::string converted;
  if (hasUTF16ByteOrderMark(bytes) &&
      convertUTF16ToUTF8String(bytes, converted))
    text = converted;
  else if (!text.consume_front("\xef\xbb\xbf"))
    return file;
  return MemoryBuffer::getMemBufferCopy(text, file->getBufferIdentifier());
}

/// The file that a write to `path` makes or replaces.
static std::string findTarget(StringRef path) {
  std::error_code code;
  std::filesystem::path target = std::filesystem::absolute(path.str(), code);
  if (!code)
    target = std::filesystem::weakly_canonical(target, code);
  return code ? path.str() : target.string();
}

static bool isReplaceable(StringRef path) {
  return path != "-" &&
         (!sys::fs::exists(path) || sys::fs::is_regular_file(path));
}

bool serrate::wouldOverwrite(StringRef output, StringRef other) {
  if (output.empty() || other.empty() || !isReplaceable(output))
    return false;
  if (other == "-")
    return sys::fs::equivalent(output, "/dev/stdin");
  return sys::fs::equivalent(output, other) ||
         findTarget(output) == findTarget(other);
}

/// LLVM aborts when it destroys a stream whose error is still set.
static Error flushAndTakeError(raw_fd_ostream &os) {
  os.flush();
  std::error_code code = os.error();
  os.clear_error();
  return errorCodeToError(code);
}

static Error describeFailure(const Twine &file, Error error) {
  if (!error)
    return error;
  return createStringError("cannot write " + file + ": " +
                           toString(std::move(error)));
}

Error serrate::flushStandardOutput() {
  return describeFailure("the output", flushAndTakeError(outs()));
}

OutputFiles::~OutputFiles() {
  for (const Pending &file : files) {
    std::ignore = sys::fs::remove(file.temporary);
    sys::DontRemoveFileOnSignal(file.temporary);
  }
}

Error OutputFiles::stage(StringRef path, Writer write) {
  bool isStaged = isReplaceable(path);
  std::string target = findTarget(path), written = path.str();
  if (isStaged) {
    // Not LLVM's TempFile, which would replace each '%' of the path.
    written =
        formatv("{0}.{1:x-}.partial", target, sys::Process::GetRandomNumber());
    sys::RemoveFileOnSignal(written);
  }
  std::error_code code;
  raw_fd_ostream os(written, code,
                    isStaged ? sys::fs::CD_CreateNew
                             : sys::fs::CD_CreateAlways);
  if (code)
    return errorCodeToError(code);
  if (isStaged)
    files.push_back({path.str(), target, written});
  Error error = write(os);
  // A network's file system may find its disk full only now.
  if (isStaged)
    os.close();
  return joinErrors(std::move(error), flushAndTakeError(os));
}

Error OutputFiles::add(StringRef path, Writer write) {
  if (path != "-")
    return describeFailure("'" + path + "'", stage(path, write));
  Error error = write(outs());
  return joinErrors(std::move(error), flushStandardOutput());
}

Error OutputFiles::add(StringRef path, StringRef contents) {
  return add(path, [&](raw_ostream &os) {
    os << contents;
    return Error::success();
  });
}

Error OutputFiles::commit() {
  for (auto [index, file] : enumerate(files)) {
    std::error_code code = sys::fs::rename(file.temporary, file.target);
    if (!code)
      continue;
    for (const Pending &earlier : ArrayRef(files).take_front(index))
      std::ignore = sys::fs::remove(earlier.target);
    return describeFailure("'" + file.path + "'", errorCodeToError(code));
  }
  return Error::success();
}
