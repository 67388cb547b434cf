// The parts of mirrorbus._core._native.
#pragma once

#include "bindings/python/native/handle.h"

namespace mirrorbus::python {

void BindTypes(nb::module_& module);
void BindCollection(nb::module_& module);
void BindMap(nb::module_& module);
void BindTransaction(nb::module_& module);
void BindPublisher(nb::module_& module);
void BindMirror(nb::module_& module);
void BindMotion(nb::module_& module);
void BindBus(nb::module_& module);
void BindBroker(nb::module_& module);
void BindGrids(nb::module_& module);

}  // namespace mirrorbus::python
