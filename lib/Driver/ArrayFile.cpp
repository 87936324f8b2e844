//===- ArrayFile.cpp - .npz and .npy files --------------------------------===//

#include "Driver/ArrayFile.h"

#include "Driver/Npy.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <zip.h>

using namespace llvm;
using namespace serrate;

namespace {

template <auto Release>
struct Releaser {
  void operator()(auto *handle) const { Release(handle); }
};
using ZipArchive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using ZipEntry = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;
using ZipSource = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;

struct ZipError : zip_error_t {
  ZipError() { zip_error_init(this); }
  ~ZipError() { zip_error_fini(this); }
};

Error takeError(zip_error_t *error) {
  return makeError("{0}", zip_error_strerror(error));
}

/// The archive holds a reference of its own to the source.
Expected<ZipArchive> openArchive(const ZipSource &source, int flags) {
  ZipError error;
  ZipArchive archive(zip_open_from_source(source.get(), flags, &error));
  if (!archive)
    return takeError(&error);
  zip_source_keep(source.get());
  return archive;
}

/// Reads an entry from front to back, which lets libzip verify its checksum.
class EntryReader {
public:
  explicit EntryReader(ZipEntry entry) : entry(std::move(entry)) {}

  Error operator()(int64_t offset, MutableArrayRef<char> output) {
    assert(offset >= bufferOffset && "an entry can't be read backwards");
    while (!output.empty()) {
      int64_t skipped = offset - bufferOffset;
      if (skipped >= buffered) {
        if (Error error = refill())
          return error;
        if (buffered == 0)
          return makeError("it is shorter than the archive says");
        continue;
      }
      int64_t count = std::min(buffered - skipped, std::ssize(output));
      std::copy_n(buffer.data() + skipped, count, output.data());
      output = output.drop_front(count);
      offset += count;
    }
    return Error::success();
  }

  Error finish() {
    do {
      if (Error error = refill())
        return error;
    } while (buffered > 0);
    return Error::success();
  }

private:
  Error refill() {
    bufferOffset += buffered;
    buffered = zip_fread(entry.get(), buffer.data(), buffer.size());
    return buffered < 0 ? takeError(zip_file_get_error(entry.get()))
                        : Error::success();
  }

  ZipEntry entry;
  std::vector<char> buffer = std::vector<char>(64 << 10);
  int64_t bufferOffset = 0;
  int64_t buffered = 0;
};

class ArrayFile final : public ArraySource {
public:
  ArrayFile(StringRef path, StringRef prefix) : path(path), prefix(prefix) {}

  Error open() {
    // This maps a regular file, and reads only what can't seek.
    auto opened = MemoryBuffer::getFileOrSTDIN(
        path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
    if (!opened)
      return errorCodeToError(opened.getError());
    contents = std::move(*opened);
    StringRef bytes = contents->getBuffer();
    if (bytes.starts_with(npyMagic))
      return Error::success();
    if (!bytes.starts_with("PK"))
      return makeError("it is not an .npz or .npy file");

    // Reading through the mapping would leave the whole file resident.
    ZipError error;
    ZipSource source(
        path != "-" && sys::fs::is_regular_file(path)
            ? zip_source_file_create(path.c_str(), 0, -1, &error)
            : zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error));
    if (!source)
      return takeError(&error);
    if (Error damage = openArchive(source, ZIP_RDONLY).moveInto(archive))
      return makeError("its zip archive is cut short or damaged ({0})",
                       toString(std::move(damage)));
    return Error::success();
  }

  Expected<ArrayType> getType(size_t index) override {
    ArrayType type;
    if (Error error = visit(index, false, [&](ByteReader, auto &header) {
          type = header.type;
          return Error::success();
        }))
      return error;
    return type;
  }

  Error readBox(size_t index, const layout::Box &box, void *output) override {
    return visit(index, true, [&](ByteReader read, const NpyHeader &header) {
      return readNpyBox(read, header, box, output);
    });
  }

  std::string getName(size_t index) const override {
    return formatv("{0}{1} of '{2}'", prefix, index, path);
  }

private:
  using Visitor = function_ref<Error(ByteReader, const NpyHeader &)>;

  Error visit(size_t index, bool verifies, Visitor visitor) {
    std::string name = prefix + std::to_string(index);
    zip_stat_t status;
    if (!archive && index > 0)
      return makeError("'{0}' holds one array, so {1} is missing; save the "
                       "arrays with numpy.savez(file, {2}0=..., {2}1=...)",
                       path, name, prefix);
    if (archive &&
        zip_stat(archive.get(), (name + ".npy").c_str(), 0, &status) != 0)
      return makeError("'{0}' has no array named {1}; it holds {2}", path, name,
                       listArrays());
    Error error = archive ? visitEntry(status, verifies, visitor)
                          : visitBytes(readFromMemory(contents->getBuffer()),
                                       contents->getBufferSize(), visitor);
    if (!error)
      return error;
    return makeError("cannot read {0}: {1}", getName(index),
                     toString(std::move(error)));
  }

  Error visitEntry(const zip_stat_t &status, bool verifies, Visitor visitor) {
    ZipEntry entry(zip_fopen_index(archive.get(), status.index, 0));
    if (!entry)
      return takeError(zip_get_error(archive.get()));
    EntryReader reader(std::move(entry));
    if (Error error = visitBytes(reader, status.size, visitor))
      return error;
    return verifies ? reader.finish() : Error::success();
  }

  static Error visitBytes(ByteReader read, uint64_t size, Visitor visitor) {
    Expected<NpyHeader> header =
        readNpyHeader(read, std::min<uint64_t>(size, INT64_MAX));
    return header ? visitor(read, *header) : header.takeError();
  }

  std::string listArrays() const {
    constexpr int64_t shown = 8;
    int64_t count = zip_get_num_entries(archive.get(), 0);
    std::string list = count == 0 ? "none" : "";
    raw_string_ostream os(list);
    ListSeparator comma;
    for (int64_t index = 0; index < std::min(count, shown); ++index) {
      StringRef name = zip_get_name(archive.get(), index, 0);
      name.consume_back(".npy");
      printEscapedString(name.take_front(60), os << comma);
    }
    if (count > shown)
      os << " and " << count - shown << " more";
    if (list.starts_with("arr_0"))
      os << ". Name them: numpy.savez(file, " << prefix << "0=...)";
    return list;
  }

  std::string path;
  std::string prefix;
  std::unique_ptr<MemoryBuffer> contents;
  /// Null for an .npy file.
  ZipArchive archive;
};

Error addEntry(zip_t *archive, const std::string &name, std::string &header,
               const Array &array) {
  zip_buffer_fragment_t fragments[] = {
      {reinterpret_cast<uint8_t *>(header.data()), header.size()},
      {reinterpret_cast<uint8_t *>(array.getData()),
       static_cast<uint64_t>(array.getBytes())}};
  zip_source_t *source = zip_source_buffer_fragment(
      archive, fragments, array.getBytes() > 0 ? 2 : 1, 0);
  int64_t index = source ? zip_file_add(archive, name.c_str(), source, 0) : -1;
  if (index < 0)
    zip_source_free(source);
  // With a fixed date, 1980-01-01, equal results make equal files.
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) ||
      zip_file_set_dostime(archive, index, 0, (1 << 5) | 1, 0))
    return takeError(zip_get_error(archive));
  return Error::success();
}

/// The archive is made in memory, since libzip would otherwise rename a file of
/// its own over the path, even if that is a device.
Error writeNpz(raw_ostream &os, StringRef prefix, ArrayRef<Array> arrays) {
  if (arrays.empty()) {
    // libzip writes no empty archive. It is the end record alone.
    (os << "PK\x05\x06").write_zeros(18);
    return Error::success();
  }
  ZipError error;
  ZipSource memory(zip_source_buffer_create(nullptr, 0, 0, &error));
  if (!memory)
    return takeError(&error);
  std::vector<std::string> headers(arrays.size());
  ZipArchive archive;
  if (Error failure = openArchive(memory, ZIP_TRUNCATE).moveInto(archive))
    return failure;
  for (auto [index, array] : enumerate(arrays)) {
    headers[index] = formatNpyHeader(array.getType());
    if (Error failure =
            addEntry(archive.get(), formatv("{0}{1}.npy", prefix, index),
                     headers[index], array))
      return failure;
  }
  if (zip_close(archive.get()) != 0)
    return takeError(zip_get_error(archive.get()));
  std::ignore = archive.release();

  if (zip_source_open(memory.get()) != 0)
    return takeError(zip_source_error(memory.get()));
  std::vector<char> buffer(1 << 20);
  while (int64_t count =
             zip_source_read(memory.get(), buffer.data(), buffer.size())) {
    if (count < 0)
      return takeError(zip_source_error(memory.get()));
    os.write(buffer.data(), count);
  }
  return Error::success();
}

Error writeAndFlush(raw_fd_ostream &os,
                    function_ref<Error(raw_ostream &)> write) {
  Error error = write(os);
  os.flush();
  std::error_code code = os.error();
  os.clear_error();
  return joinErrors(std::move(error), errorCodeToError(code));
}

Error writeFile(StringRef path, function_ref<Error(raw_ostream &)> write) {
  if (path == "-" ||
      (sys::fs::exists(path) && !sys::fs::is_regular_file(path))) {
    std::error_code code;
    raw_fd_ostream os(path, code);
    return code ? errorCodeToError(code) : writeAndFlush(os, write);
  }
  SmallString<256> target;
  if (sys::fs::real_path(path, target))
    target = path;
  // Not LLVM's TempFile, which would replace each '%' of the path.
  SmallString<256> temporary(target);
  temporary +=
      formatv(".{0:x-}.partial", sys::Process::GetRandomNumber()).str();
  std::error_code code;
  raw_fd_ostream os(temporary, code, sys::fs::CD_CreateNew);
  if (code)
    return errorCodeToError(code);
  sys::RemoveFileOnSignal(temporary);
  Error error = writeAndFlush(os, write);
  if (!error)
    error = errorCodeToError(sys::fs::rename(temporary, target));
  if (error)
    std::ignore = sys::fs::remove(temporary);
  sys::DontRemoveFileOnSignal(temporary);
  return error;
}

} // namespace

Expected<std::unique_ptr<ArraySource>>
serrate::openArrayFile(StringRef path, StringRef prefix) {
  auto file = std::make_unique<ArrayFile>(path, prefix);
  if (Error error = file->open())
    return makeError("cannot read '{0}': {1}", path,
                     toString(std::move(error)));
  return file;
}

Error serrate::writeAtomically(StringRef path,
                               function_ref<Error(raw_ostream &)> write) {
  if (Error error = writeFile(path, write))
    return makeError("cannot write '{0}': {1}", path,
                     toString(std::move(error)));
  return Error::success();
}

Error serrate::writeArrayFile(StringRef path, StringRef prefix,
                              ArrayRef<Array> arrays) {
  return writeAtomically(path, [&](raw_ostream &os) -> Error {
    if (!path.ends_with(".npy"))
      return writeNpz(os, prefix, arrays);
    if (arrays.size() != 1)
      return makeError("an .npy file holds one array, not {0}; use .npz",
                       arrays.size());
    os << formatNpyHeader(arrays.front().getType());
    os.write(arrays.front().getData(), arrays.front().getBytes());
    return Error::success();
  });
}
