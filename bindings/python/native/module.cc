// mirrorbus._core._native: the C++ API with plain arguments. No call waits, except to close.
// Waiting, and all that users see, is in the Python package. _native.pyi lists what is here.
#include "bindings/python/native/module.h"

#include "bindings/python/native/finalizing.h"

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  namespace py = mirrorbus::python;
  // Daemon threads and stored tracebacks keep objects past the end, through no fault of ours.
  nanobind::set_leak_warnings(false);
  module.def("begin_exit", [] { py::exiting_thread = std::this_thread::get_id(); });
  module.def("await_calls", py::AwaitCalls);
  py::BindTypes(module);
  py::BindCollection(module);
  py::BindMap(module);
  py::BindTransaction(module);
  py::BindPublisher(module);
  py::BindMirror(module);
  py::BindMotion(module);
  py::BindBus(module);
  py::BindBroker(module);
  py::BindGrids(module);
}
