// What NumPy itself writes is read in array-files.test.

#include "Arrays/Npy.h"
#include "Arrays/Arrays.h"

#include <gtest/gtest.h>

#include <random>

using namespace serrate;
using namespace serrate::test;

namespace {

std::string makeFile(const std::string &header, const std::string &data = "") {
  return npyMagic.str() + '\1' + '\0' + static_cast<char>(header.size()) +
         '\0' + header + data;
}

std::string makeFile(const std::string &descr, const std::string &shape,
                     const std::string &data, const char *order = "False") {
  return makeFile("{'descr': " + descr + ", 'fortran_order': " + order +
                      ", 'shape': " + shape + "}",
                  data);
}

TEST(Npy, ReadsWhatItWrites) {
  for (SerrateElementType element = 0; element <= SERRATE_I64; ++element) {
    for (const auto &shape : {std::vector<int64_t>{}, {3}, {2, 0}, {2, 1, 3}}) {
      Array array = makeArray({element, shape}, {1, 0, 0, 1, 1});
      std::string header = formatNpyHeader(array.getType());
      EXPECT_EQ(header.size() % 64, 0U);
      Array read = cantFail(
          parseNpy(header + std::string(array.getData(), array.getBytes())));
      EXPECT_EQ(read.getType().toString(), array.getType().toString());
      EXPECT_EQ(getNumbers(read), getNumbers(array));
    }
  }
}

TEST(Npy, ReadsOnlyABoxInEitherOrder) {
  for (const auto &[order, data] :
       {std::pair("False", "abcdefghijkl"), {"True", "aeibfjcgkdhl"}}) {
    std::string file = makeFile("'|i1'", "(3, 4)", data, order);
    NpyHeader header =
        cantFail(readNpyHeader(readFromMemory(file), std::ssize(file)));
    size_t bytesRead = 0;
    auto read = [&](int64_t offset, llvm::MutableArrayRef<char> output) {
      bytesRead += output.size();
      return readFromMemory(file)(offset, output);
    };
    std::string box(4, ' ');
    cantFail(readNpyBox(read, header, {{1, 3}, {2, 4}}, box.data()));
    EXPECT_EQ(box, "ghkl");
    EXPECT_EQ(bytesRead, 4U);
  }
}

TEST(Npy, ReadsOtherWritersHeaders) {
  Array array = cantFail(parseNpy(makeFile(
      R"({"shape":(2L,),"fortran_order":False,"descr":">u2"})", "\1\2\3\4")));
  EXPECT_EQ(getNumbers(array), (std::vector<double>{0x102, 0x304}));
}

TEST(Npy, NamesWhatIsWrong) {
  std::pair<std::string, llvm::StringRef> cases[] = {
      {"", "not in NumPy's .npy format"},
      {npyMagic.str() + "\4" + '\0', "version 4.0"},
      {makeFile("{}").substr(0, 11), "ends within its header"},
      {makeFile("{}"), "has no 'descr'"},
      {makeFile("'<f4'", "(2,)", "1234"), "takes 8 bytes, but it holds 4"},
      {makeFile("'<f4'", "(-1,)", ""), "expected a size"},
      {makeFile("'<f4'", "(99999999999999999999,)", ""), "expected a size"},
      {makeFile("'<f4'", "(0, 4294967296, 4294967296)", ""), "too large"},
      {makeFile("'<c8'", "()", ""), "dtype '<c8' is not"},
      {makeFile("'|O'", "()", ""), "pickled"},
      {makeFile("[('a', '<f4')]", "()", ""), "structured"},
      {makeFile("'|b1'", "(), 'shape': ()", "1"), "repeats 'shape'"}};
  for (const auto &[file, cause] : cases) {
    std::string message = toString(parseNpy(file).takeError());
    EXPECT_TRUE(llvm::StringRef(message).contains(cause)) << message;
  }
}

TEST(Npy, ADamagedFileIsReadWholeOrRefused) {
  std::mt19937 random(1);
  std::string original = makeFile("'>i2'", "(2, 3)", "abcdefghijkl", "True");
  for (int trial = 0; trial < 20000; ++trial) {
    std::string file = original;
    for (int change = 0; change <= trial % 3; ++change)
      file[random() % file.size()] = original[random() % file.size()];
    if (auto array = expectedToOptional(parseNpy(file)))
      EXPECT_LE(array->getBytes(), std::ssize(file));
  }
}

} // namespace
