#include "binding.hpp"
#include "peerloom/source.hpp"

namespace peerloom::python {
namespace {

template <class Kind>
bool is(const Error& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

const char* class_of(const Error& error) {
  if (is<InvalidArgument>(error)) return "InvalidArgument";
  if (is<Unavailable>(error)) return "Unavailable";
  if (is<OutOfMemory>(error)) return "OutOfMemory";
  if (is<CompileError>(error)) return "CompileError";
  if (is<Timeout>(error)) return "Timeout";
  if (is<PeerLost>(error)) return "PeerLost";
  if (is<Mismatch>(error)) return "Mismatch";
  if (is<Aborted>(error)) return "Aborted";
  return is<GroupFailure>(error) ? "GroupFailure" : "Error";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = exception_for(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

void refuse(std::string_view call, std::string_view reason) {
  throw InvalidArgument(std::string(call).append(": ").append(reason));
}

nb::object exception_for(const Error& error) {
  // A message may quote a file's bytes, or be cut short within a character.
  const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
  nb::object exception = nb::module_::import_("peerloom._errors").attr(class_of(error))(message);
  if (const auto* failure = dynamic_cast<const GroupFailure*>(&error)) {
    nb::list ranks;
    for (const int rank : failure->ranks()) ranks.append(rank);
    exception.attr("ranks") = nb::tuple(ranks);
  }
  return exception;
}

void bind_errors() { nb::register_exception_translator(translate); }

}  // namespace peerloom::python
