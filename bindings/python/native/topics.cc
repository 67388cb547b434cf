// Publishers and mirrors.
#include "bindings/python/native/calls.h"
#include "bindings/python/native/collection.h"
#include "bindings/python/native/module.h"
#include "bindings/python/native/secrets.h"
#include "lib/dynamic/dynamic.h"

namespace mirrorbus::python {

namespace {

template <class T>
auto CloseTopic(const Handle<T>& self, std::optional<double> seconds) {
  const std::optional<Duration> linger = DurationIn(seconds);
  const Lease<T> lease = self.Use();
  CloseGuard& guard = *self.life->guard;
  // As in CloseGuard::Destroy, other threads run while it waits, unless another call is in
  // progress.
  if (guard.calls != 1 || guard.closer != std::thread::id()) return lease->Close(linger);
  decltype(lease->Close()) report;
  guard.closer = std::this_thread::get_id();
  WithoutGil([&] { report = lease->Close(linger); });
  guard.closer = {};
  return report;
}

// What publishers and mirrors share.
template <class T>
void BindTopic(Class<T>& topic) {
  using Self = const Handle<T>&;
  topic.Call("state", &T::state)
      .Call("check", &T::status)
      .Call("last_commit", &T::last_commit)
      .Call("lobby", &T::lobby)
      .On("on_any_map_change", &T::OnAnyMapChange)
      .def("add_mutator",
           [](Self self, std::string_view name, const Codec& codec, nb::handle function) {
             Check(dynamic::AddMutator(*self.Use(), name, codec.type(),
                                       Mutating(function, self.life->guard)));
           })
      .def(
          "map",
          [](Self self, std::string_view name, std::optional<Cell> cell, bool lazy) {
            return Handle<SharedMap>{
                self.life, std::make_shared<SharedMap>(Check(self->Map(name, {cell, lazy})))};
          },
          nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace

void BindPublisher(nb::module_& module) {
  using Self = const Handle<Publisher>&;
  Class<Publisher> publisher(module, "Publisher");
  BindTopic(publisher);
  publisher.Call("commit", &Publisher::Commit)
      .Call("check_connection", &Publisher::connection)
      .Call("abandon", &Publisher::Abandon)
      .Call("unacked_commits", &Publisher::unacked_commits)
      .Call("inputs_skipped", &Publisher::inputs_skipped)
      .Call("inputs_dropped", &Publisher::inputs_dropped)
      .Call("calls_refused", &Publisher::calls_refused)
      .Call("clients_forgotten", &Publisher::clients_forgotten)
      .Call("events_dropped", &Publisher::events_dropped)
      .Call("admit", &Publisher::Admit)
      .Call("refuse", &Publisher::Refuse)
      .Call("admitted", &Publisher::admitted)
      .Try("try_live", &Publisher::WaitLive)
      .Try("try_acked", &Publisher::WaitAcked)
      .On("on_state", &Publisher::OnState)
      .On("on_loaded", &Publisher::OnLoaded)
      .On("on_join", &Publisher::OnJoin)
      .On("on_leave", &Publisher::OnLeave)
      .On("on_viewed", &Publisher::OnViewed)
      .On("on_applicant", &Publisher::OnApplicant)
      .def("rows",
           [](Self self, nb::handle codec, size_t index) {
             detail::RowWriter& writer = dynamic::Writer(*self.Use(), index);
             return OpenCollection(self.life, codec, {.rows = &writer, .writer = &writer});
           })
      .def("emit",
           [](Self self, const Codec& codec, nb::handle value, nb::handle options) {
             const detail::Record record = RecordIn(codec, value);
             Check(dynamic::Emit(*self.Use(), codec.type(), record, EmitOptionsIn(options)));
           })
      .def("on_input",
           [](Self self, const Codec& codec, nb::handle function) {
             dynamic::OnInput(*self.Use(), codec.type(), Callback(function));
           })
      .def("add_call_handler",
           [](Self self, std::string_view name, const Codec& codec, nb::handle function) {
             Check(dynamic::AddCallHandler(*self.Use(), name, codec.type(),
                                           Mutating(function, self.life->guard)));
           })
      .def("add_map_veto",
           [](Self self, nb::handle function) {
             self->AddMapVeto([hook = Hook(function)](const MapChange& change) {
               return StatusIn(hook(Py(change)));
             });
           })
      .def(
          "finish",
          [](Self self, std::optional<double> linger) { Check(CloseTopic(self, linger)); },
          nb::arg().none())
      .def("set_player",
           [](Self self, uint64_t client, uint64_t player) {
             Check(self->SetPlayer(ClientId{client}, EntityId::FromBits(player)));
           })
      .def("assign_view",
           [](Self self, uint64_t client, std::vector<Cell> cells) {
             Check(self->AssignView(ClientId{client}, std::move(cells)));
           })
      .def("assign_tiers",
           [](Self self, uint64_t client, PlainTiers tiers) {
             Check(self->AssignTiers(ClientId{client}, TiersIn(std::move(tiers))));
           })
      .def("link_of", [](Self self, uint64_t client) { return Py(self->LinkOf(ClientId{client})); })
      .def("claims_of",
           [](Self self, uint64_t client) { return Py(self->ClaimsOf(ClientId{client})); })
      .def("user_of",
           [](Self self, uint64_t client) { return Py(self->UserOf(ClientId{client})); });
}

void BindMirror(nb::module_& module) {
  using Self = const Handle<Mirror>&;
  const auto any = nb::arg().none();
  Class<Mirror> mirror(module, "Mirror");
  BindTopic(mirror);
  mirror.def("set_tiers",
             [](Self self, PlainTiers tiers) { Check(self->SetTiers(TiersIn(std::move(tiers)))); });
  mirror.Call("has_publisher", &Mirror::has_publisher)
      .Call("stats", &Mirror::stats)
      .Call("age", &Mirror::age)
      .Call("publisher_time", &Mirror::publisher_time)
      .Call("set_max_rate", &Mirror::SetMaxRate)
      .Call("request_baseline", &Mirror::RequestBaseline)
      .Call("set_view", &Mirror::SetView)
      .Call("tiers", &Mirror::tiers)
      .Call("tier_of", &Mirror::TierOf)
      .Call("view_all", &Mirror::ViewAll)
      .Call("has_cell", &Mirror::HasCell)
      .Call("client_id", &Mirror::client_id)
      .Call("inputs_included", &Mirror::inputs_included)
      .Call("pending_mutations", &Mirror::pending_mutations)
      .Call("last_write", &Mirror::last_write)
      .Call("pending_writes", &Mirror::pending_writes)
      .Call("writes_held", &Mirror::writes_held)
      .Call("resume_writes", &Mirror::ResumeWrites)
      .Call("discard_held_writes", &Mirror::DiscardHeldWrites)
      .Call("check_store", &Mirror::store_status)
      .Call("events_missed", &Mirror::events_missed)
      .On("on_events_missed", &Mirror::OnEventsMissed)
      .On("on_settled", &Mirror::OnSettled)
      .On("on_held", &Mirror::OnHeld)
      .Try("try_settled", &Mirror::WaitSettled)
      .On("on_commit", &Mirror::OnCommit)
      .On("on_state", &Mirror::OnState)
      .On("on_repair", &Mirror::OnRepair)
      .On("on_lobby", &Mirror::OnLobby)
      .On("on_inputs_unknown", &Mirror::OnInputsUnknown)
      .def("set_credential",
           [](Self self, nb::handle credential) {
             Check(IsHook(credential) ? self->SetCredential(GetCredentialIn(credential))
                                      : self->SetCredential(BytesIn(credential)));
           })
      .def("try_verified",
           [](Self self, uint64_t commit) { Check(self->WaitVerified(commit, Duration::zero())); })
      .def("on_change",
           [](Self self, nb::handle function) {
             dynamic::OnAnyChange(*self.Use(), Callback(function));
           })
      .def("on_event",
           [](Self self, nb::handle function) {
             dynamic::OnAnyEvent(*self.Use(), Callback(function));
           })
      .def("descriptors",
           [](Self self) {
             nb::list descriptors;
             for (const detail::Rows* rows : dynamic::Collections(*self.Use()))
               descriptors.append(DescriptorOf(rows->type()));
             return descriptors;
           })
      .def(
          "rows",
          [](Self self, nb::handle codec, std::optional<size_t> index) {
            const Lease<Mirror> lease = self.Use();
            if (!index) return OpenCollection(self.life, codec, {.untyped = &*lease});
            return OpenCollection(self.life, codec,
                                  {.rows = dynamic::Collections(*lease).at(*index)});
          },
          any, any)
      .def("cancel", [](Self self, uint64_t number) { return Py(Check(self->Cancel(number))); })
      .def(
          "finish",
          [](Self self, std::optional<double> linger) {
            const CloseReport report = CloseTopic(self, linger);
            return Tuple(report.status.code(), std::string(report.status.message()),
                         report.unconfirmed);
          },
          any)
      .def("arguments_of",
           [](Self self, const Codec& codec, const nb::bytes& encoded) {
             const std::string bytes = BytesIn(encoded);
             const detail::RowView row = dynamic::ArgumentsOf(
                 *self.Use(), codec.type(), {.arguments = {bytes.begin(), bytes.end()}});
             return row.Exists() ? Py(row) : nb::none();
           })
      .def("send",
           [](Self self, const Codec& codec, nb::handle value, nb::handle options) {
             const detail::Record record = RecordIn(codec, value);
             return Check(
                 dynamic::Send(*self.Use(), codec.type(), record, {}, WriteOptionsIn(options)));
           })
      .def("call",
           [](Self self, std::string_view name, const Codec& codec, nb::handle value,
              const Codec& answer, double timeout, nb::handle function) {
             const detail::Record record = RecordIn(codec, value);
             Check(dynamic::Call(
                 *self.Use(), name, codec.type(), record, answer.type(), DurationIn(timeout),
                 [done = Callback(function)](Fate fate, const auto& row) {
                   done(fate, row.status().code(), std::string(row.status().message()),
                        row.ok() ? std::optional(*row) : std::nullopt);
                 }));
           })
      .def("mutate", [](Self self, std::string_view name, const Codec& codec, nb::handle value,
                        nb::handle done, nb::handle options) {
        const detail::Record record = RecordIn(codec, value);
        Check(dynamic::Mutate(*self.Use(), name, codec.type(), record, Callback(done),
                              WriteOptionsIn(options)));
      });
}

}  // namespace mirrorbus::python
