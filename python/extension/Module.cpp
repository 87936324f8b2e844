//===- Module.cpp - serrate._native, which _native.pyi describes ----------===//

#include "Compilation.h"
#include "Failure.h"
#include "OwnedSession.h"
#include "Process.h"
#include "Rules.h"
#include "Tables.h"
#include "Turns.h"

#include "Source/Progress.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace serrate;
using nb::dlpack::dtype_code;
using namespace serrate::python;

namespace {

/// A program's names and strings need not be UTF-8.
nb::str decode(const std::string &text) {
  PyObject *decoded =
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (!decoded)
    throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

/// Runs the compiler, without the GIL.
template <typename Work>
auto inCompiler(Work work) {
  python::ReleasedGil released;
  auto lock = python::lockForCompiling();
  return work();
}

using Arguments = std::vector<const StridedArray *>;

/// The caller's list keeps them alive.
Arguments borrowArguments(const nb::list &list) {
  Arguments arguments;
  for (nb::handle each : list)
    arguments.push_back(&nb::cast<const StridedArray &>(each));
  return arguments;
}

struct Element {
  dtype_code code;
  uint8_t bits;
  SerrateElementType type;
};

constexpr Element elements[] = {{dtype_code::Float, 64, SERRATE_F64},
                                {dtype_code::Float, 32, SERRATE_F32},
                                {dtype_code::Float, 16, SERRATE_F16},
                                {dtype_code::Bfloat, 16, SERRATE_BF16},
                                {dtype_code::Bool, 8, SERRATE_I1},
                                {dtype_code::Int, 8, SERRATE_I8},
                                {dtype_code::Int, 16, SERRATE_I16},
                                {dtype_code::Int, 32, SERRATE_I32},
                                {dtype_code::Int, 64, SERRATE_I64}};

constexpr std::pair<dtype_code, llvm::StringLiteral> float8Codes[] = {
    {dtype_code::Float8_E3M4, "float8_e3m4"},
    {dtype_code::Float8_E4M3, "float8_e4m3"},
    {dtype_code::Float8_E4M3B11FNUZ, "float8_e4m3b11fnuz"},
    {dtype_code::Float8_E4M3FN, "float8_e4m3fn"},
    {dtype_code::Float8_E4M3FNUZ, "float8_e4m3fnuz"},
    {dtype_code::Float8_E5M2, "float8_e5m2"},
    {dtype_code::Float8_E5M2FNUZ, "float8_e5m2fnuz"},
    {dtype_code::Float8_E8M0FNU, "float8_e8m0fnu"}};

/// `viewedDtype` names the floats whose bits the tensor holds as integers, or
/// is empty.
StridedArray importTensor(nb::handle capsule, llvm::StringRef viewedDtype) {
  auto tensor = std::make_shared<nb::ndarray<nb::ro>>();
  if (!nb::try_cast(capsule, *tensor, /*convert=*/false))
    throw nb::type_error("its __dlpack__ gave no tensor");
  auto code = static_cast<dtype_code>(tensor->dtype().code);
  const Float8Format *float8 = Float8Format::named(viewedDtype);
  for (auto [known, name] : float8Codes)
    if (code == known)
      float8 = Float8Format::named(name);
  bool isUnsigned = code == dtype_code::UInt;
  if (isUnsigned || float8)
    code = dtype_code::Int;
  else if (viewedDtype == "bfloat16")
    code = dtype_code::Bfloat;
  else if (!viewedDtype.empty())
    throw nb::type_error("its format of floats is unknown");
  const Element *element = std::ranges::find_if(elements, [&](Element each) {
    return each.code == code && each.bits == tensor->dtype().bits;
  });
  if (element == std::end(elements) || tensor->dtype().lanes != 1)
    throw nb::type_error("its elements are not real floats, integers or bools");

  StridedArray array{{element->type, {}, isUnsigned, float8}};
  for (size_t dim = 0; dim < tensor->ndim(); ++dim) {
    array.type.shape.push_back(static_cast<int64_t>(tensor->shape(dim)));
    array.strides.push_back(tensor->stride(dim));
  }
  array.data = {tensor, const_cast<void *>(tensor->data())};
  if (!array.data && !llvm::is_contained(array.type.shape, 0))
    throw nb::type_error("it has no data");
  return array;
}

nb::object exportTensor(const Array &array) {
  const ArrayType &type = array.getType();
  Element element = *std::ranges::find(elements, type.element, &Element::type);
  auto code =
      static_cast<uint8_t>(type.isUnsigned ? dtype_code::UInt : element.code);
  std::vector<size_t> shape(type.shape.begin(), type.shape.end());
  nb::capsule owner(new Array(array), [](void *held) noexcept {
    delete static_cast<Array *>(held);
  });
  return nb::ndarray<nb::array_api>(array.getData(), shape.size(), shape.data(),
                                    owner, nullptr, {code, element.bits, 1})
      .cast();
}

void defineTensors(nb::module_ &module) {
  nb::class_<StridedArray>(module, "Argument")
      .def("__init__",
           [](StridedArray *self, nb::handle capsule,
              const std::string &viewedDtype) {
             new (self) StridedArray(importTensor(capsule, viewedDtype));
           })
      .def_prop_ro("shape",
                   [](const StridedArray &self) { return self.type.shape; });

  nb::class_<Array>(module, "Result")
      .def("__dlpack__",
           [](const Array &self, const nb::kwargs &options) {
             return exportTensor(self).attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__",
           [](const Array &) { return std::pair(nb::device::cpu::value, 0); })
      .def_prop_ro("is_bfloat16",
                   [](const Array &self) {
                     return self.getType().element == SERRATE_BF16;
                   })
      .def("bfloat16_bits", [](const Array &self) {
        if (self.getType().element != SERRATE_BF16)
          throw nb::type_error("the elements are not bfloat16");
        return Array({SERRATE_I16, self.getType().shape},
                     {std::make_shared<Array>(self), self.getData()});
      });
}

void definePrograms(nb::module_ &module) {
  nb::enum_<PlanFormat>(module, "PlanFormat")
      .value("TEXT", PlanFormat::Text)
      .value("JSON", PlanFormat::Json)
      .value("HTML", PlanFormat::Html)
      .value("FRAME", PlanFormat::Frame);

  module.def(
      "read_sharding",
      [](const std::string &text, const std::vector<std::string> &axisNames,
         const std::vector<int64_t> &axisSizes, std::optional<int64_t> rank) {
        return decode(
            take(python::readSharding(text, axisNames, axisSizes, rank)));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());

  module.def("read_rule", [](const std::string &text, const std::string &type) {
    python::RuleOutline rule = take(python::readRule(text, type));
    return std::tuple(rule.factors, rule.reduced, rule.combiner,
                      rule.initialValue);
  });

  defineTableFunctions(module);
  module.def("waiting_threads", &Session::getWaitingThreads);

  nb::class_<CallFigures>(module, "CallFigures")
      .def("to_json", &CallFigures::toJson);

  nb::class_<OwnedSession>(module, "Session")
      .def_prop_ro("is_inherited", &OwnedSession::isInherited)
      .def(
          "run",
          [](OwnedSession &self, const nb::list &arguments, nb::handle host,
             nb::handle watch, nb::handle decide) {
            return self.run(borrowArguments(arguments), host, watch, decide);
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg());

  module.def("resolve_option", [](const nb::bytes &option) {
    std::string resolved = take(readOption({option.c_str(), option.size()}));
    return nb::bytes(resolved.data(), resolved.size());
  });
  nb::class_<Compilation>(module, "Compilation")
      .def_static(
          "create",
          [](const nb::bytes &contents, const nb::bytes &name,
             const std::optional<std::string> &entry, const nb::args &given) {
            std::vector<std::string> options;
            for (nb::handle each : given) {
              auto option = nb::cast<nb::bytes>(each);
              options.emplace_back(option.c_str(), option.size());
            }
            llvm::StringRef text(contents.c_str(), contents.size());
            llvm::StringRef file(name.c_str(), name.size());
            return take(inCompiler([&] {
              return Compilation::create(text, file, entry, options);
            }));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("describe_entry",
           [](const Compilation &self) { return decode(self.describeEntry()); })
      .def("write_plan",
           [](Compilation &self, const std::string &notation,
              PlanFormat format) {
             return decode(take(
                 inCompiler([&] { return self.writePlan(notation, format); })));
           })
      .def("print",
           [](Compilation &self, size_t stages) {
             return decode(
                 take(inCompiler([&] { return self.print(stages); })));
           })
      .def("describe",
           [](Compilation &self) {
             return decode(take(inCompiler([&] { return self.describe(); })));
           })
      .def("argument_names",
           [](const Compilation &self) {
             nb::list names;
             for (const std::string &name : self.getArgumentNames())
               names.append(decode(name));
             return names;
           })
      .def("check_shapes",
           [](Compilation &self,
              const std::vector<std::vector<int64_t>> &shapes) {
             check(inCompiler([&] { return self.checkShapes(shapes); }));
           })
      .def("compile",
           [](Compilation &self, const nb::list &examples,
              bool updatesArguments) {
             Arguments borrowed = borrowArguments(examples);
             check(inCompiler(
                 [&] { return self.compile(borrowed, updatesArguments); }));
           })
      .def("start_session", [](const Compilation &self) {
        return OwnedSession(take(self.startSession()));
      });
}

struct ProgressScope {
  std::string stage;
  std::unique_ptr<Progress> progress;
};

void defineProgress(nb::module_ &module) {
  nb::class_<ProgressScope>(module, "Progress")
      .def("__init__",
           [](ProgressScope *self, const std::string &stage) {
             new (self) ProgressScope{stage};
           })
      .def("__enter__",
           [](ProgressScope &self) {
             self.progress = std::make_unique<Progress>();
             Progress::setStage(self.stage);
           })
      .def("__exit__", [](ProgressScope &self, const nb::args &) {
        self.progress.reset();
      });
}

} // namespace

NB_MODULE(_native, module) {
  // Programs and results are often still alive when the interpreter ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *errorType) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Failure &failure) {
          PyErr_SetObject(static_cast<PyObject *>(errorType),
                          decode(failure.message).ptr());
        }
      },
      nb::object(nb::module_::import_("serrate._errors").attr("Error"))
          .release()
          .ptr());
  python::guardCompiling();
  module.attr("version") = SERRATE_VERSION;
  defineTensors(module);
  definePrograms(module);
  defineProgress(module);
  defineTurns(module);
}
