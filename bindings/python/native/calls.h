// Calls from Python to a handle's object, and from C++ back.
#pragma once

#include "absl/cleanup/cleanup.h"
#include "bindings/python/native/arguments.h"
#include "bindings/python/native/results.h"

namespace mirrorbus::python {

inline auto Callback(nb::handle function) {
  return [hook = Hook(function)](const auto&... args) {
    const nb::gil_scoped_acquire held;
    hook(Py(args)...);
  };
}

// The transaction closes when the function returns.
inline auto Mutating(nb::handle function, const std::shared_ptr<CloseGuard>& guard) {
  return [hook = Hook(function), guard](Transaction& transaction, const auto&... arguments) {
    const nb::gil_scoped_acquire held;
    const Handle<Transaction> handle{
        std::make_shared<Lifetime>(Lifetime{guard, "transaction", Unowned(transaction)}),
        Unowned(transaction)};
    const absl::Cleanup close = [&handle] { handle.Close(); };
    return StatusIn(hook(Handle<Transaction>(handle), Py(arguments)...));
  };
}

// The class of a handle, whose methods forward to the object.
template <class T>
class Class : public nb::class_<Handle<T>> {
 public:
  using Self = const Handle<T>&;

  Class(nb::module_& module, const char* name) : nb::class_<Handle<T>>(module, name) {
    this->def("close", &Handle<T>::Close);
  }

  template <class Result, class... Args>
  Class& Call(const char* name, Result (T::*method)(Args...)) {
    return Forward<Result, Args...>(name, method);
  }
  template <class Result, class... Args>
  Class& Call(const char* name, Result (T::*method)(Args...) const) {
    return Forward<Result, Args...>(name, method);
  }
  template <class Method>
  Class& On(const char* name, Method method) {
    this->def(name, [method](Self self, nb::handle function) {
      (*self.Use().*method)(Callback(function));
    });
    return *this;
  }
  // Raises unless the wait is over, or one poll ends it.
  Class& Try(const char* name, absl::Status (T::*wait)(Duration)) {
    this->def(name, [wait](Self self) { Check((*self.Use().*wait)(Duration::zero())); });
    return *this;
  }

 private:
  template <class Result, class... Args, class Method>
  Class& Forward(const char* name, Method method) {
    this->def(name, [method](Self self, Args... args) -> nb::object {
      const Lease<T> lease = self.Use();
      if constexpr (std::is_void_v<Result>) {
        (*lease.*method)(std::move(args)...);
        return nb::none();
      } else {
        return Py((*lease.*method)(std::move(args)...));
      }
    });
    return *this;
  }
};

}  // namespace mirrorbus::python
