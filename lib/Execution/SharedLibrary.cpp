//===- SharedLibrary.cpp - A program compiled ahead of time ---------------===//

#include "Execution/SharedLibrary.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>

using namespace llvm;
using namespace serrate;

static StringRef getStem(StringRef libraryPath) {
  StringRef stem = sys::path::filename(libraryPath);
  size_t version = stem.find(".so.");
  stem = version == StringRef::npos ? sys::path::stem(stem)
                                    : stem.take_front(version);
  if (stem != "lib")
    stem.consume_front("lib");
  return stem;
}

std::string serrate::getDefaultHeaderPath(StringRef libraryPath) {
  SmallString<256> path = sys::path::parent_path(libraryPath);
  sys::path::append(path, getStem(libraryPath) + ".h");
  return std::string(path);
}

std::string serrate::getDefaultName(StringRef libraryPath) {
  std::string name = getStem(libraryPath).str();
  std::ranges::replace_if(name, std::not_fn(isAlnum), '_');
  return isValidName(name) ? name : "model_" + name;
}

bool serrate::isValidName(StringRef name) {
  return !name.empty() && isAlpha(name.front()) &&
         all_of(name, [](char c) { return isAlnum(c) || c == '_'; });
}

/// Names from the program may hold anything, and must not end the comment,
/// start another, or continue its line.
static std::string toCommentText(StringRef text) {
  std::string safe;
  for (char character : text) {
    bool formsToken = !safe.empty() && (character == '?' ? safe.back() == '?'
                                                         : character == '/');
    safe += isPrint(character) && character != '*' && character != '\\' &&
                    !formsToken
                ? character
                : '_';
  }
  return safe;
}

static std::string formatHeader(const Interface &interface, StringRef name) {
  std::string text, macro = name.upper();
  raw_string_ostream os(text);
  os << "/* Written by `serrate compile`. See serrate/Runtime/Program.h.\n *\n";
  for (auto [index, port] : enumerate(interface.arguments))
    os << " * argument " << index << ": " << toCommentText(port.text) << "\n";
  for (auto [index, port] : enumerate(interface.results))
    os << " * result " << index << ": " << toCommentText(port.text) << "\n";
  os << formatv(R"( */
#ifndef {0}_PROGRAM_H_
#define {0}_PROGRAM_H_

#include "serrate/Runtime/Program.h"

#define {0}_DEVICE_COUNT {2}
#define {0}_ARGUMENT_COUNT {3}
#define {0}_RESULT_COUNT {4}

#ifdef __cplusplus
extern "C" {{
#endif

extern const SerrateProgram {1}_program;

#ifdef __cplusplus
}
#endif

#endif
)",
                macro, name, interface.signature.deviceCount,
                interface.arguments.size(), interface.results.size());
  return text;
}

/// This repeats the layout of SerrateProgram, so that linking needs no header.
static std::string formatDefinition(const runtime::Signature &signature,
                                    StringRef name) {
  std::vector<int64_t> words = signature.encode();
  return formatv(R"(#include <stdint.h>
int32_t serrate_entry_main(void *, const void *, void *);
static const int64_t signature[] = {{{0}};
const struct {{
  int64_t numbers[4];
  const int64_t *signature;
  int32_t (*entry)(void *, const void *, void *);
} {1}_program = {{{{{2}, {3}, {4}, {5}}, signature, serrate_entry_main};
)",
                 make_range(words.begin(), words.end()), name,
                 SERRATE_ABI_VERSION, signature.deviceCount,
                 signature.arguments.size(), signature.results.size());
}

/// The runtime that this process has loaded.
static std::string findRuntime() {
  Dl_info found{};
  SmallString<256> path;
  if (dladdr(reinterpret_cast<void *>(serrate_abi_version), &found) != 0)
    std::ignore = sys::fs::real_path(found.dli_fname, path);
  return std::string(path);
}

static Expected<std::unique_ptr<MemoryBuffer>>
link(const runtime::Signature &signature, StringRef object,
     const LibraryOptions &options) {
  ErrorOr<std::string> compiler = sys::findProgramByName(options.compiler);
  if (!compiler)
    return makeError("linking needs a C compiler, and '{0}' was not found; "
                     "install one, or name it with --cc",
                     options.compiler);
  SmallString<256> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("serrate", folder))
    return makeError("cannot make a temporary folder: {0}", code.message());
  llvm::scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  auto inFolder = [&](StringRef name) { return (folder + "/" + name).str(); };

  // With one exported symbol, a process can load any number of programs.
  std::string exports = "{ global: " + options.name + "_program; local: *; };";
  std::string definition = formatDefinition(signature, options.name);
  OutputFiles sources;
  for (auto [name, contents] : {std::pair("main.o", object),
                                {"exports", exports},
                                {"program.c", definition}})
    if (Error error = sources.add(inFolder(name), contents))
      return error;
  if (Error error = sources.commit())
    return error;

  // The runtime is looked for beside the library, then where it is now.
  std::string runtime = findRuntime(), log = inFolder("log");
  std::vector<std::string> command{*compiler,
                                   "-shared",
                                   "-fPIC",
                                   "-o",
                                   inFolder("library"),
                                   inFolder("program.c"),
                                   inFolder("main.o"),
                                   runtime,
                                   "-lm"};
  for (const std::string &flag : std::vector<std::string>{
           "--no-undefined", "--enable-new-dtags", "-znoexecstack",
           "--version-script=" + inFolder("exports"), "-rpath=$ORIGIN",
           "-rpath=" + sys::path::parent_path(runtime).str()})
    command.insert(command.end(), {"-Xlinker", flag});
  std::string failure;
  if (sys::ExecuteAndWait(*compiler, to_vector_of<StringRef>(command), {},
                          {StringRef(), StringRef(log), StringRef(log)}, 0, 0,
                          &failure) != 0) {
    if (auto output = MemoryBuffer::getFile(log); output && failure.empty())
      failure = (*output)->getBuffer().trim();
    return makeError("'{0}' could not link the library{1}{2}", options.compiler,
                     failure.empty() ? "" : ":\n", failure);
  }
  auto library = MemoryBuffer::getFile(inFolder("library"));
  if (!library)
    return makeError("'{0}' wrote no library", options.compiler);
  return std::move(*library);
}

Error serrate::writeLibrary(const Interface &interface, StringRef object,
                            const LibraryOptions &options, OutputFiles &files) {
  auto library = link(interface.signature, object, options);
  if (!library)
    return library.takeError();
  if (Error error =
          files.add(options.headerPath, formatHeader(interface, options.name)))
    return error;
  return files.add(options.libraryPath, (*library)->getBuffer());
}
