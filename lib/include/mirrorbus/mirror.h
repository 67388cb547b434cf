// Reading a topic.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/call.h"
#include "mirrorbus/credential.h"
#include "mirrorbus/detail/collection.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/event.h"
#include "mirrorbus/mirror_status.h"
#include "mirrorbus/motion.h"
#include "mirrorbus/mutator.h"
#include "mirrorbus/shared_map.h"
#include "mirrorbus/tier.h"

namespace mirrorbus {

namespace client {
class MirrorCore;
}

struct SubscribeOptions {
  // After a lost frame, keep the last verified commit until the catch-up arrives, instead of
  // applying newer frames at once.
  bool hold_on_gap = false;
  // The most frames a second, each holding all that changed; 0 for no limit. Needs a broker.
  double max_rate = 0;
  // The cells to see at first; by default all that are not private. See Mirror::SetView.
  std::optional<std::vector<Cell>> view;
  // In its place: the tiers to see at first. See Mirror::SetTiers.
  std::vector<Tier> tiers;
  // Join the authority's lobby, which allows Send and Mutate. Needs a broker.
  bool join = false;
  // The secret behind the client id: 16 to 256 bytes. By default it is random; keep one to come
  // back as the same client after a restart. A second mirror with the same token fails the first.
  std::string token;
  // Allows Map, and implies `join`. The broker is the maps' authority unless an application is.
  bool maps = false;
  // For an authority that admits its subscribers: up to kMaxCredentialBytes. Needs a broker.
  std::string credential;
  // In its place: asked at each reconnection, after a refusal, and before its credential expires.
  GetCredential get_credential;
  // A folder, made if need be, that keeps the pending writes, the token and the last verified state
  // through restarts and crashes. The first Poll shows that state, as kStale, with the writes on
  // top. Any number of topics and processes may share a folder. Needs a broker.
  std::string store;
};

// A field of T that is a vector of scalars, enums or structs. Any other does not compile.
template <class T>
class VectorField {
 public:
  consteval VectorField(typename Traits<T>::Field field) : index_(static_cast<size_t>(field)) {
    if (!Traits<T>::HasRanges(field)) OnlyAVectorOfScalarsEnumsOrStructsHasRanges();
  }
  size_t index() const { return index_; }

 private:
  static void OnlyAVectorOfScalarsEnumsOrStructsHasRanges() {}
  size_t index_;
};

// Valid during the callback only.
template <class T>
class Change {
 public:
  using View = typename Traits<T>::View;

  explicit Change(const detail::RowChange& rows) : rows_(rows) {}

  ChangeKind kind() const {
    if (!rows_.before.Exists()) return ChangeKind::kAdded;
    return rows_.after.Exists() ? ChangeKind::kUpdated : ChangeKind::kRemoved;
  }
  // The entity as it is now or, if removed, as it last was.
  View entity() const { return View(rows_.after.Exists() ? rows_.after : rows_.before); }
  // The entity as it was or, if added, as it is now.
  View before() const { return View(rows_.before.Exists() ? rows_.before : rows_.after); }
  // Only a removal has one.
  std::optional<RemovalCause> cause() const {
    return rows_.after.Exists() ? std::nullopt : std::optional(rows_.cause);
  }
  bool left_view() const { return cause() == RemovalCause::kLeftView; }
  // True of every field of an entity that was added or removed.
  bool Changed(typename Traits<T>::Field field) const {
    return kind() != ChangeKind::kUpdated ||
           !rows_.before.SameField(rows_.after, static_cast<size_t>(field));
  }
  // Ascending ranges of the vector as it is now, which cover each element that differs or is new,
  // and may hold others between them. A removed entity has none. For a long vector that was edited
  // in place, this costs only what changed, whereas reading it from before() copies it whole.
  std::vector<ElementRange> ChangedRanges(VectorField<T> field) const {
    return rows_.ChangedRanges(field.index());
  }

 private:
  const detail::RowChange& rows_;
};

// The application's own data for each entity of a collection, outside the digest. An object is
// dropped after its entity's removal callbacks, and follows the key across a publisher's restart.
template <class Data>
class Attachment {
 public:
  explicit Attachment(detail::RowReader& rows) : rows_(&rows), index_(rows.AddAttachment()) {}

  Data* Find(EntityId id) const { return static_cast<Data*>(rows_->FindAttached(index_, id)); }
  // The entity's object, made from `args` if it has none yet.
  template <class View, class... Args>
  Data& For(const View& entity, Args&&... args) const {
    if (Data* data = Find(entity.Id())) return *data;
    return *static_cast<Data*>(
        rows_->Attach(index_, entity.Id(), std::make_shared<Data>(std::forward<Args>(args)...)));
  }

 private:
  detail::RowReader* rows_;
  size_t index_;
};

// A mirror's entities of one type. A View is valid until the bus is next polled, or the mirror
// next mutated: keep its Id, or its key.
template <class T>
class MirroredCollection : public detail::TypedRows<T> {
 public:
  explicit MirroredCollection(detail::RowReader& rows) : detail::TypedRows<T>(rows), rows_(rows) {}

  // Adds a listener for real changes from now on. It runs inside Poll, after a whole frame is
  // applied, for removals first. Old values are kept only once there is a listener.
  template <std::invocable<const Change<T>&> Callback = std::function<void(const Change<T>&)>>
  void OnChange(Callback callback) {
    rows_.OnChange([callback = std::move(callback)](const detail::RowChange& rows) mutable {
      const Change<T> change(rows);
      static_cast<void>(std::invoke(callback, change));
    });
  }

  // Valid as long as the mirror.
  template <class Data>
  Attachment<Data> Attach() {
    return Attachment<Data>(rows_);
  }

 private:
  detail::RowReader& rows_;
};

// What one recovery changed.
struct RepairReport {
  struct Entity {
    std::string type;
    EntityId id;
  };
  RepairMethod method = RepairMethod::kDelta;
  std::vector<Entity> missing;
  std::vector<Entity> extra;
  std::vector<Entity> different;
};

// Dropping it does as Close does, but runs no callback, and reports unconfirmed mutations on
// standard error. Callbacks run inside Poll, and each call adds one.
class Mirror {
 public:
  Mirror(Mirror&& other) noexcept;
  Mirror& operator=(Mirror&& other) noexcept;
  ~Mirror();

  // T must be one of the types given to Bus::Subscribe. Valid as long as the mirror.
  template <class T>
  MirroredCollection<T>& Collection() {
    return detail::TypedHandle<MirroredCollection<T>>(Reader(Traits<T>::Descriptor()));
  }

  MirrorState state() const;
  // Why it failed or is paused. While it is unverified: why the bus cannot connect, or it last
  // refused a frame.
  absl::Status status() const;
  CommitInfo last_commit() const;  // The last one applied.
  bool has_publisher() const;
  MirrorStats stats() const;
  // How long ago the state that it shows was last known to be the publisher's newest, or
  // Duration::max() if it never was. It does not depend on wall clocks.
  Duration age() const;
  // What the publisher's clock says now, to within half a round trip, for comparing with
  // CommitInfo::time. Nothing until the publisher has been heard.
  std::optional<PublisherTime> publisher_time() const;
  // Changes SubscribeOptions::max_rate.
  absl::Status SetMaxRate(double max_rate);

  // These poll the bus until the mirror is verified, at or after a commit if one is given. They end
  // with status() if it fails or is paused.
  absl::Status WaitVerified(Duration timeout) { return WaitVerified(0, timeout); }
  absl::Status WaitVerified(uint64_t commit, Duration timeout);

  // After each frame's change callbacks. Unverified, the mirror may hold a mix of commits.
  void OnCommit(std::function<void(const CommitInfo&, bool verified)> callback);
  // When state() or has_publisher() changes.
  void OnState(std::function<void(MirrorState)> callback);
  // After the change callbacks of a recovery.
  void OnRepair(std::function<void(const RepairReport&)> callback);

  // These replace the credential or its callback. A mirror that is being served stays so while the
  // new one is judged, and a paused one applies again.
  absl::Status SetCredential(std::string credential);
  absl::Status SetCredential(GetCredential get_credential);

  // Fetches the whole state again. The present one stays readable meanwhile.
  void RequestBaseline();

  // Ends the subscription, once every write is settled or they have made no progress for `linger`,
  // by default BusOptions::linger. Inside a callback it does not wait. It gives each write its
  // outcome before it returns, and runs no other callback. The mirror is then kFailed.
  CloseReport Close(std::optional<Duration> linger = {});
  // Why the local store cannot be written, or why its state could not be shown.
  absl::Status store_status() const;

  // ---- Events. A mirror gets none from before it joined, or before its view had their cell.

  // Calls callback(view) or callback(view, const EventInfo&) for each event of type T, once and in
  // order: after the change callbacks of a verified state that includes its commit, and before
  // OnCommit. T must be one of the types given to Bus::Subscribe. The view is valid during the
  // call.
  template <class T, class Callback>
  void OnEvent(Callback callback) {
    using View = typename Traits<T>::View;
    OnRawEvent(Traits<T>::Descriptor(),
               [callback = std::move(callback)](const detail::RowView& row,
                                                [[maybe_unused]] const EventInfo& info) mutable {
                 if constexpr (std::invocable<Callback&, View, const EventInfo&>) {
                   callback(View(row), info);
                 } else {
                   callback(View(row));
                 }
               });
  }
  // Events of any type, for this mirror, that it will never get: their lifetime passed, or the
  // publisher no longer kept them. It runs before the events that came with the same state.
  void OnEventsMissed(std::function<void(uint64_t count)> callback);
  uint64_t events_missed() const;  // The sum of those counts.

  // ---- Views, which need a broker. Cell 0 and the client's own private cell come with any view.

  // Cells that enter arrive whole, and those that leave are unloaded. The mirror stays verified on
  // its old view meanwhile. An authority that assigns views overrides this.
  absl::Status SetView(std::vector<Cell> cells);
  // Back to all cells that are not private.
  absl::Status ViewAll();
  // Whether the mirror holds this cell as of last_commit(), though it may be empty.
  bool HasCell(Cell cell) const;

  // As SetView, with the cells in 1 to kMaxTiers tiers. Each tier holds the state of its own
  // commit, but for entities that have crossed tiers since, which are newer, or have gone from the
  // view. last_commit() and age() are the first tier's. WaitVerified waits for all to reach its
  // commit.
  absl::Status SetTiers(const std::vector<Tier>& tiers);
  // The tiers that it holds, set or assigned, from the nearest. A view with no tiers counts as one.
  std::vector<TierStatus> tiers() const;
  // The place in tiers() of a cell that it holds.
  std::optional<size_t> TierOf(Cell cell) const;

  // ---- Clients of an authority.

  std::optional<ClientId> client_id() const;  // With SubscribeOptions::join.
  std::vector<LobbyEntry> lobby() const;      // By client.
  void OnLobby(std::function<void(const LobbyEntry&, bool left)> callback);

  // Appends an input to this client's log, and returns its number, from 1. It never blocks: inputs
  // wait through any outage, and ResourceExhausted says that kMaxPendingInputs already do.
  template <class T>
  absl::StatusOr<uint64_t> Send(const typename Traits<T>::Value& input,
                                OnOutcome done = {},  // NOLINT(performance-unnecessary-value-param)
                                const WriteOptions& options = {}) {
    detail::Record record;
    if (absl::Status s = Traits<T>::Encode(input, record); !s.ok()) return s;
    return SendRecord(Traits<T>::Descriptor(), record, std::move(done), options);
  }
  // Inputs up to this number are settled: the last verified state includes them, unless their
  // outcomes say otherwise. Replay the later ones on top of it. Current in all callbacks.
  uint64_t inputs_included() const;
  // The authority lost this client's record, so inputs `first` to `last` may or may not have been
  // taken. They are not sent again. With a listener here, lost inputs hold no later writes.
  void OnInputsUnknown(std::function<void(uint64_t first, uint64_t last)> callback);

  // ---- Smooth motion.

  // Shows the entities of T, which must be one of the types given to Bus::Subscribe, a moment ago
  // and with these fields interpolated. Each call adds a collection.
  template <class T>
  absl::StatusOr<SmoothCollection<T>> Smooth(const MotionOptions<T>& options) {
    const auto rows = SmoothRows(Traits<T>::Descriptor(), detail::RequestOf(options));
    if (!rows.ok()) return rows.status();
    return SmoothCollection<T>(**rows);
  }
  // Moves on the moment that all smooth collections show, and returns it. Call it once for each
  // picture. The moment trails publisher_time() by a delay that covers the frames' interval and
  // their jitter. While there is none, the collections show the newest state.
  std::optional<PublisherTime> AdvanceMotion();

  // An entity as it will be once the authority has taken this client's pending inputs of these
  // types; by default its player in the lobby. It calls step(editor, input) for each, in order, on
  // a copy whose setters round as the authority's do. Nothing if there is no such entity.
  template <class T, class... Inputs, class Step>
  std::optional<Shown<T>> Replay(Step step, std::optional<EntityRef<T>> id = {}) const {
    std::optional<Shown<T>> result;
    ReplayRows({Traits<T>::Descriptor(),
                id,
                {Traits<Inputs>::Descriptor()...},
                [&]([[maybe_unused]] detail::RowWriter& copy, [[maybe_unused]] EntityId self,
                    [[maybe_unused]] size_t which, [[maybe_unused]] const detail::RowView& input) {
                  ((which-- == 0
                        ? static_cast<void>(step(typename Traits<T>::Editor(copy.Edit(self)),
                                                 typename Traits<Inputs>::View(input)))
                        : void()),
                   ...);
                },
                [&result, time = last_commit().time](const detail::RowView& row) {
                  result.emplace(detail::ShownRow{row.Id(), time, row, {}});
                }});
    return result;
  }

  // ---- Mutations. The collections show the verified state with the pending ones run on top.

  // How to predict the mutations of this name from now on. A name has 1 to 255 bytes, and those
  // that start with "mb." are reserved.
  template <class Arguments>
  absl::Status AddMutator(std::string_view name, Mutator<Arguments> mutator) {
    return AddRawMutator(name, Traits<Arguments>::Descriptor(),
                         detail::Untyped<Arguments>(std::move(mutator)));
  }
  // Predicts a mutation at once, if it has the mutator, and queues it for the authority as Send
  // does. Listeners hear of it in the next Poll. Unless this fails, `done` runs once, inside a
  // Poll.
  template <class Arguments>
  absl::Status Mutate(std::string_view name, const typename Traits<Arguments>::Value& arguments,
                      OnOutcome done = {},  // NOLINT(performance-unnecessary-value-param)
                      const WriteOptions& options = {}) {
    detail::Record record;
    if (absl::Status s = Traits<Arguments>::Encode(arguments, record); !s.ok()) return s;
    return MutateRecord(name, Traits<Arguments>::Descriptor(), record, std::move(done), options);
  }
  size_t pending_mutations() const;  // Writes to maps among them.
  // Polls the bus until none is pending. A timeout takes none back: they may still happen.
  absl::Status WaitSettled(Duration timeout);

  // ---- Calls. One starts in its turn among this client's writes, and holds none of them up.

  // Unless this fails, `done` runs once, inside a Poll, with the answer, an error or, after
  // `timeout`, DeadlineExceeded. ResourceExhausted says that kMaxOpenCalls already wait.
  template <class Request, class Answer>
  absl::Status Call(std::string_view name, const typename Traits<Request>::Value& request,
                    Duration timeout, OnCallOutcome<Answer> done) {
    detail::Record record;
    if (absl::Status s = Traits<Request>::Encode(request, record); !s.ok()) return s;
    return CallRecord(name, Traits<Request>::Descriptor(), record, Traits<Answer>::Descriptor(),
                      timeout, detail::UntypedAnswer<Answer>(std::move(done)));
  }

  // ---- Writes of every kind: inputs, mutations, and writes to maps. They share one numbering.

  uint64_t last_write() const;  // The number of the newest, or 0.
  std::vector<PendingWrite> pending_writes() const;
  // Nothing if they are not of this type.
  template <class Arguments>
  std::optional<typename Traits<Arguments>::Value> ArgumentsOf(const PendingWrite& write) const {
    const detail::RowView row = DecodeArguments(Traits<Arguments>::Descriptor(), write);
    if (!row.Exists()) return std::nullopt;
    return typename Traits<Arguments>::View(row).ToValue();
  }
  // Takes a write back, and its prediction at once. It fails only inside a mutator.
  absl::StatusOr<Cancellation> Cancel(uint64_t number);
  // Hears every write's outcome, after its `done`. Those from a local store have no other way.
  void OnSettled(OnSettledWrite callback);

  // The authority has lost writes of this client, with their record, and the later ones may depend
  // on them. Those are not sent until one of the two calls below.
  bool writes_held() const;
  void OnHeld(std::function<void()> callback);
  absl::Status ResumeWrites();
  absl::Status DiscardHeldWrites();

  // ---- Shared maps, with SubscribeOptions::maps. Every map in the view is held, opened or not.

  // A map's name has 1 to 255 bytes of UTF-8, and no control characters.
  absl::StatusOr<SharedMap> Map(std::string_view name, const MapOptions& options = {});
  void OnAnyMapChange(OnMapChange callback);

 private:
  friend class Bus;
  friend struct detail::Access;
  explicit Mirror(std::shared_ptr<client::MirrorCore> core);
  detail::RowReader& Reader(detail::Bytes descriptor);
  absl::StatusOr<detail::MotionRows*> SmoothRows(detail::Bytes descriptor,
                                                 const detail::MotionRequest& request);
  void ReplayRows(const detail::ReplayRequest& request) const;
  void OnRawEvent(detail::Bytes descriptor,
                  std::function<void(const detail::RowView&, const EventInfo&)> callback);
  absl::StatusOr<uint64_t> SendRecord(detail::Bytes descriptor, const detail::Record& record,
                                      OnOutcome done, const WriteOptions& options);
  absl::Status CallRecord(std::string_view name, detail::Bytes descriptor,
                          const detail::Record& record, detail::Bytes answer_descriptor,
                          Duration timeout, detail::OnRawAnswer done);
  detail::RowView DecodeArguments(detail::Bytes descriptor, const PendingWrite& write) const;
  absl::Status AddRawMutator(std::string_view name, detail::Bytes descriptor,
                             detail::RawMutator mutator);
  absl::Status MutateRecord(std::string_view name, detail::Bytes descriptor,
                            const detail::Record& record, OnOutcome done,
                            const WriteOptions& options);

  std::shared_ptr<client::MirrorCore> core_;
};

}  // namespace mirrorbus
