// C++ objects that Python owns, may close at any time, and may reach from any thread.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "bindings/python/native/finalizing.h"
#include "lib/transport/os/fork.h"

namespace mirrorbus::python {

namespace nb = nanobind;

// Bytes that are not UTF-8 come back the same when the text is written.
inline nb::object Text(std::string_view text) {
  PyObject* made = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

template <class... Args>
[[noreturn]] void Raise(const char* maker, Args... args) {
  const nb::object error = nb::module_::import_("mirrorbus._core.errors").attr(maker)(args...);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

inline void Check(const absl::Status& status) {
  if (status.ok()) return;
  Raise("from_status", static_cast<int>(status.code()), Text(std::string(status.message())));
}

template <class T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Shared by a bus and its handles. The GIL guards this and the bus, except while one of them
// closes. Closing may wait for the broker, so it lets go of the GIL, and other threads wait in
// WaitForClose.
struct CloseGuard {
  void WaitForClose() const {
    while (closer != std::thread::id() && closer != std::this_thread::get_id()) {
      WithoutGil([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
    }
  }

  template <class T>
  void Destroy(T* object) {
    if (stamp.inherited()) return transport::NeverDestroy(std::shared_ptr<T>(object));
    WaitForClose();
    if (calls != 0 || closer != std::thread::id()) return delete object;
    closer = std::this_thread::get_id();
    WithoutGil([object] { delete object; });
    closer = {};
  }

  const transport::ProcessStamp stamp;
  std::thread::id closer;
  int calls = 0;  // Calls in progress, perhaps on a thread that lost the GIL inside a callback.
};

struct Lifetime {
  std::shared_ptr<CloseGuard> guard;
  const char* what;
  std::shared_ptr<void> object;  // Null once closed.
};

// Keeps an object for the length of a call, though a callback closes it.
template <class T>
class Lease {
 public:
  Lease(const Lifetime& life, T* pointer) : guard_(life.guard), pointer_(pointer) {
    if (guard_->stamp.inherited())
      Raise("ClosedError", Text(std::string(transport::InheritedError(life.what).message())));
    guard_->WaitForClose();
    object_ = life.object;
    if (!object_ && AnotherThreadIsExiting()) {
      // The exit has closed it. This ends a daemon thread with no traceback.
      PyErr_SetNone(PyExc_SystemExit);
      throw nb::python_error();
    }
    if (!object_) Raise("ClosedError", Text(absl::StrCat("the ", life.what, " is closed")));
    ++guard_->calls;
    ++calls_in_progress;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    StopIfFinalizing::Now();
    --guard_->calls;
    --calls_in_progress;
  }

  T* operator->() const { return pointer_; }
  T& operator*() const { return *pointer_; }

 private:
  std::shared_ptr<CloseGuard> guard_;
  std::shared_ptr<void> object_;
  T* pointer_;
};

template <class T>
struct Handle {
  Lease<T> Use() const { return {*life, pointer.get()}; }
  Lease<T> operator->() const { return Use(); }
  void Close() const { std::exchange(life->object, nullptr).reset(); }

  std::shared_ptr<Lifetime> life;
  std::shared_ptr<T> pointer;  // Owns nothing if `life` does.
};

template <class T>
std::shared_ptr<T> Unowned(T& object) {
  return {std::shared_ptr<void>(), &object};
}

template <class T>
Handle<T> Own(T object, const char* what,
              std::shared_ptr<CloseGuard> guard = std::make_shared<CloseGuard>()) {
  std::shared_ptr<T> owner(new T(std::move(object)), [guard](T* done) { guard->Destroy(done); });
  std::shared_ptr<T> pointer = Unowned(*owner);
  return {std::make_shared<Lifetime>(Lifetime{std::move(guard), what, std::move(owner)}), pointer};
}

// A Python function for C++ to call. It is held weakly, so that the collector can see every cycle.
class Hook {
 public:
  explicit Hook(nb::handle function)
      : function_(new nb::weakref(function), [](const nb::weakref* done) {
          const nb::gil_scoped_acquire held;
          delete done;
        }) {}

  // Needs the GIL. Gives None if the function is gone.
  template <class... Args>
  nb::object operator()(Args&&... args) const {
    const nb::object function = (*function_)();
    const StopIfFinalizing stop;
    return function.is_none() ? function : function(std::forward<Args>(args)...);
  }

 private:
  std::shared_ptr<const nb::weakref> function_;
};

}  // namespace mirrorbus::python
