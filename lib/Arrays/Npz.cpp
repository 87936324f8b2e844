//===- Npz.cpp - NumPy's zip archive of arrays ----------------------------===//

#include "Arrays/Archive.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FileSystem.h"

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

class Npz final : public Archive {
public:
  explicit Npz(ZipArchive opened) : archive(std::move(opened)) {
    for (int64_t entry : seq(zip_get_num_entries(archive.get(), 0))) {
      StringRef name = zip_get_name(archive.get(), entry, 0);
      name.consume_back(".npy");
      names.push_back(name.str());
    }
  }

  Error visit(size_t entry, bool verifies, Visitor visitor) override {
    zip_stat_t status;
    ZipEntry file(zip_fopen_index(archive.get(), entry, 0));
    if (!file || zip_stat_index(archive.get(), entry, 0, &status) != 0)
      return takeError(zip_get_error(archive.get()));
    EntryReader reader(std::move(file));
    Expected<NpyHeader> header =
        readNpyHeader(reader, std::min<uint64_t>(status.size, INT64_MAX));
    if (Error error = header ? visitor(reader, *header) : header.takeError())
      return error;
    return verifies ? reader.finish() : Error::success();
  }

private:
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

} // namespace

Expected<std::unique_ptr<Archive>> serrate::openNpz(const std::string &path,
                                                    StringRef bytes) {
  // Reading through the mapping would leave the whole file resident.
  ZipError error;
  ZipSource source(
      path != "-" && sys::fs::is_regular_file(path)
          ? zip_source_file_create(path.c_str(), 0, -1, &error)
          : zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error));
  if (!source)
    return takeError(&error);
  ZipArchive archive;
  if (Error damage = openArchive(source, ZIP_RDONLY).moveInto(archive))
    return makeError("its zip archive is cut short or damaged ({0})",
                     toString(std::move(damage)));
  return std::make_unique<Npz>(std::move(archive));
}

/// The archive is made in memory, since libzip would otherwise rename a file of
/// its own over the path, even if that is a device.
Error serrate::writeNpz(raw_ostream &os, StringRef prefix,
                        ArrayRef<Array> arrays) {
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
