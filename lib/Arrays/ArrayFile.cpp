//===- ArrayFile.cpp - The arrays of a program, in a file -----------------===//

#include "Arrays/ArrayFile.h"

#include "Arrays/Archive.h"
#include "Support/Files.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace serrate;

namespace {

constexpr StringLiteral numpyPrefix = "arr_";

bool isNumbered(StringRef name, StringRef prefix) {
  return name.consume_front(prefix) && !name.empty() && all_of(name, isDigit);
}

/// An .npy file, whose one array has no name of its own.
class SingleArray final : public Archive {
public:
  SingleArray(StringRef bytes, std::string name) : bytes(bytes) {
    names.push_back(std::move(name));
  }

  Error visit(size_t, bool, Visitor visitor) override {
    auto read = readFromMemory(bytes);
    Expected<NpyHeader> header = readNpyHeader(read, std::ssize(bytes));
    return header ? visitor(read, *header) : header.takeError();
  }

private:
  StringRef bytes;
};

class ArrayFile final : public ArraySource {
public:
  ArrayFile(StringRef path, const ArrayNames &names)
      : path(path), names(names), found(names.own.size()) {}

  Error open() {
    // This maps a regular file, and reads only what can't seek.
    auto opened = MemoryBuffer::getFileOrSTDIN(
        path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
    if (!opened)
      return errorCodeToError(opened.getError());
    contents = std::move(*opened);
    if (Error error = openArchive(contents->getBuffer()).moveInto(archive))
      return error;
    for (auto [entry, name] : enumerate(archive->getNames()))
      entriesByName[name].push_back(entry);
    for (std::string &name : names.own) {
      // `%arg1` may well be the first argument, but `arg1` is the second array.
      if (isNumbered(name, names.prefix) || isNumbered(name, numpyPrefix))
        name.clear();
      ++ownerCounts[name];
    }

    takesUnnamed = names.unnamed == ArrayNames::Unnamed::AreThese ||
                   (names.unnamed == ArrayNames::Unnamed::MayBeOthers &&
                    !entriesByName.contains(names.prefix + "0"));
    return Error::success();
  }

  Expected<ArrayType> getType(size_t index) override {
    Expected<size_t> entry = find(index);
    if (!entry)
      return entry.takeError();
    ArrayType type;
    if (Error error = visit(*entry, false, [&](ByteReader, auto &header) {
          type = header.type;
          return Error::success();
        }))
      return error;
    return type;
  }

  Error readBox(size_t index, const layout::Box &box, void *output) override {
    Expected<size_t> entry = find(index);
    if (!entry)
      return entry.takeError();
    return visit(*entry, true, [&](ByteReader read, const NpyHeader &header) {
      return readNpyBox(read, header, box, output);
    });
  }

  std::string getName(size_t index) const override {
    return found[index] ? describe(*found[index])
                        : formatv("{0}{1} of '{2}'", names.prefix, index, path);
  }

private:
  Expected<std::unique_ptr<Archive>> openArchive(StringRef bytes) const {
    if (bytes.starts_with(npyMagic))
      return std::make_unique<SingleArray>(bytes, names.prefix + "0");
    // The length that such a file starts with may happen to spell "PK".
    bool isZip = bytes.starts_with("PK") && !looksLikeSafetensors(bytes);
    if (isZip)
      return openNpz(path, bytes);
    if (looksLikeSafetensors(bytes) ||
        StringRef(path).ends_with_insensitive(".safetensors"))
      return openSafetensors(bytes);
    return makeError("it is not an .npz or .npy file, nor a .safetensors one");
  }

  std::string getEntryName(size_t entry) const {
    return escape(archive->getNames()[entry]);
  }

  std::string describe(size_t entry) const {
    return formatv("{0} of '{1}'", getEntryName(entry), path);
  }

  Error visit(size_t entry, bool verifies, Archive::Visitor visitor) {
    if (Error error = archive->visit(entry, verifies, visitor))
      return makeError("cannot read {0}: {1}", describe(entry),
                       toString(std::move(error)));
    return Error::success();
  }

  Expected<size_t> find(size_t index) {
    if (!found[index])
      if (Error error = search(index).moveInto(found[index]))
        return error;
    return *found[index];
  }

  Expected<size_t> search(size_t index) {
    std::string numbered = names.prefix + std::to_string(index);
    SmallVector<size_t> entries = entriesByName.lookup(numbered);
    if (takesUnnamed) {
      SmallVector<size_t> unnamed =
          entriesByName.lookup(numpyPrefix.str() + std::to_string(index));
      std::string surplus = numpyPrefix.str() + std::to_string(found.size());
      if (entries.empty() && !unnamed.empty() &&
          entriesByName.contains(surplus))
        return makeError("'{0}' has more arrays without a name than the {1} "
                         "needed, so it is not clear which is which; name "
                         "them: numpy.savez(file, {2}0=...)",
                         path, found.size(), names.prefix);
      entries.append(unnamed);
    }
    if (const std::string &own = names.own[index]; !own.empty()) {
      if (ownerCounts[own] == 1)
        entries.append(entriesByName.lookup(own));
      else if (entries.empty() && entriesByName.contains(own))
        return makeError("{0} arguments are named '{1}', so it is not clear "
                         "which of them '{2}' holds; call this one {3}",
                         ownerCounts[own], escape(own), path, numbered);
    }
    if (entries.empty())
      return reportMissing(index);
    for (size_t other : drop_begin(entries))
      if (Error error = checkEqual(entries.front(), other, numbered))
        return error;
    return entries.front();
  }

  /// Two arrays may answer to one argument if it doesn't matter which is read.
  Error checkEqual(size_t first, size_t second, StringRef wanted) {
    Array a, b;
    for (auto [entry, array] : {std::pair(first, &a), {second, &b}})
      if (Error error =
              visit(entry, true, [&](ByteReader read, const NpyHeader &header) {
                return readNpyArray(read, header).moveInto(*array);
              }))
        return error;
    if (a.getType().toString() == b.getType().toString() &&
        std::equal(a.getData(), a.getData() + a.getBytes(), b.getData()))
      return Error::success();
    return makeError("in '{0}', both {1} and {2} could be {3}, and they "
                     "differ; keep only one of them",
                     path, getEntryName(first), getEntryName(second), wanted);
  }

  Error reportMissing(size_t index) const {
    std::string wanted = names.prefix + std::to_string(index);
    if (contents->getBuffer().starts_with(npyMagic))
      return makeError("'{0}' holds one array, so {1} is missing; save the "
                       "arrays with numpy.savez(file, {2}0=..., {2}1=...)",
                       path, wanted, names.prefix);
    if (!names.own[index].empty())
      wanted += " or " + escape(names.own[index]);

    constexpr size_t shown = 8;
    size_t count = archive->getNames().size();
    std::string list = count == 0 ? "none" : "";
    ListSeparator comma;
    for (size_t entry : seq(std::min(count, shown)))
      list += StringRef(comma).str() + getEntryName(entry);
    if (count > shown)
      list += formatv(" and {0} more", count - shown);
    return makeError("'{0}' has no array named {1}; it holds {2}", path, wanted,
                     list);
  }

  std::string path;
  ArrayNames names;
  std::unique_ptr<MemoryBuffer> contents;
  std::unique_ptr<Archive> archive;
  StringMap<SmallVector<size_t>> entriesByName;
  /// How many arguments have each name.
  StringMap<size_t> ownerCounts;
  bool takesUnnamed = false;
  /// For each array that has been asked for, its entry in the archive.
  std::vector<std::optional<size_t>> found;
};

Error writeArrays(raw_ostream &os, StringRef path, StringRef prefix,
                  ArrayRef<Array> arrays) {
  if (path.ends_with_insensitive(".safetensors")) {
    writeSafetensors(os, prefix, arrays);
    return Error::success();
  }
  if (!path.ends_with_insensitive(".npy"))
    return writeNpz(os, prefix, arrays);
  if (arrays.size() != 1)
    return makeError("an .npy file holds one array, not {0}; use .npz",
                     arrays.size());
  os << formatNpyHeader(arrays.front().getType());
  os.write(arrays.front().getData(), arrays.front().getBytes());
  return Error::success();
}

} // namespace

Expected<std::unique_ptr<ArraySource>>
serrate::openArrayFile(StringRef path, const ArrayNames &names) {
  auto file = std::make_unique<ArrayFile>(path, names);
  if (Error error = file->open())
    return makeError("cannot read '{0}': {1}", path,
                     toString(std::move(error)));
  return file;
}

Error serrate::writeArrayFile(StringRef path, StringRef prefix,
                              ArrayRef<Array> arrays) {
  OutputFiles files;
  if (Error error = files.add(path, [&](raw_ostream &os) {
        return writeArrays(os, path, prefix, arrays);
      }))
    return error;
  return files.commit();
}
