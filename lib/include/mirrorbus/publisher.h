// Writing a topic.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/applicant.h"
#include "mirrorbus/call.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/event.h"
#include "mirrorbus/link_stats.h"
#include "mirrorbus/motion.h"
#include "mirrorbus/mutator.h"
#include "mirrorbus/publish_options.h"
#include "mirrorbus/published_collection.h"
#include "mirrorbus/shared_map.h"
#include "mirrorbus/tier.h"

namespace mirrorbus {

namespace client {
class PublisherCore;
}

// Dropping it does as Close does, and reports unconfirmed commits on standard error.
class Publisher {
 public:
  Publisher(Publisher&& other) noexcept;
  Publisher& operator=(Publisher&& other) noexcept;
  ~Publisher();

  // T must be one of the types given to Bus::Publish. Valid as long as the publisher.
  template <class T>
  PublishedCollection<T>& Collection() {
    return detail::TypedHandle<PublishedCollection<T>>(Writer(Traits<T>::Descriptor()));
  }

  // Makes all open edits one numbered step. It never waits for a peer, and it serves acks and
  // joiners, so a publisher that commits regularly need not poll. If a write through an Editor
  // failed, it returns that error once and leaves the edits open.
  absl::Status Commit(uint64_t tick = 0);
  // Undoes all open edits.
  void Abandon();
  // Ends the publication, once the broker has acked every commit or they have made no progress for
  // `linger`, by default BusOptions::linger. An error says how many are unconfirmed, and why. The
  // publisher is then kFailed.
  absl::Status Close(std::optional<Duration> linger = {});

  PublisherState state() const;
  absl::Status status() const;      // Why it failed.
  absl::Status connection() const;  // As Bus::connection.
  CommitInfo last_commit() const;
  // How many commits the broker is behind. Always 0 in the direct wiring.
  uint64_t unacked_commits() const;

  // These poll the bus until the state is kLive, or until the broker holds every commit.
  absl::Status WaitLive(Duration timeout);
  absl::Status WaitAcked(Duration timeout);

  // Runs once, inside Poll, when the publisher is first live and any state to take over is here:
  // the time to migrate it. An authority takes no input or mutation before its first commit.
  void OnLoaded(std::function<void()> callback);
  // Runs inside Poll when state() has changed, but not for Close. Each call adds a callback.
  void OnState(std::function<void(PublisherState)> callback);

  // ---- With PublishOptions::events.

  // Adds an event to the open edits. T must be one of the types given to Bus::Publish. Mirrors get
  // it once and in order, after the state of its commit, or else count it as missed.
  template <class T>
  absl::Status Emit(const typename Traits<T>::Value& event, const EmitOptions& options = {}) {
    detail::Record record;
    if (absl::Status s = Traits<T>::Encode(event, record); !s.ok()) return s;
    return EmitRecord(Traits<T>::Descriptor(), record, options);
  }
  // Events that went early, because of PublishOptions::event_bytes.
  uint64_t events_dropped() const;

  // ---- For an authority. Callbacks run inside Poll, and each call adds one. Their edits go into
  // the same commit as what they report: if that is abandoned, it is reported again.

  // A client that reconnects within the grace time neither leaves nor joins.
  void OnJoin(std::function<void(ClientId)> callback);
  // The client is still in lobby() during the call.
  void OnLeave(std::function<void(ClientId)> callback);
  // Each input of type T, exactly once and in its client's order. The view is valid during the
  // call. An input with no callback, or of an incompatible type, is skipped and counted.
  template <class T>
  void OnInput(std::function<void(ClientId, typename Traits<T>::View)> callback) {
    OnRawInput(Traits<T>::Descriptor(),
               [callback = std::move(callback)](ClientId client, const detail::RowView& row) {
                 callback(client, typename Traits<T>::View(row));
               });
  }
  uint64_t inputs_skipped() const;
  // Inputs and mutations that found no room to wait in. Their clients send them again.
  uint64_t inputs_dropped() const;
  // Write records that went early, because of PublishOptions::max_remembered.
  uint64_t clients_forgotten() const;
  // A cell gained its first viewer, or lost its last: the time to load or unload it. Subscribers
  // that see everything do not count. This is not repeated after Abandon.
  void OnViewed(std::function<void(Cell, bool viewed)> callback);

  std::vector<LobbyEntry> lobby() const;  // By client.
  // These are edits like any other, and fail for a client that is not in the lobby.
  absl::Status SetPlayer(ClientId client, EntityId player);
  // Cell 0 and its own private cell come with any view. Until it has one, it sees only the latter.
  absl::Status AssignView(ClientId client, std::vector<Cell> cells);
  // As AssignView, with the cells in tiers. See Mirror::SetTiers.
  absl::Status AssignTiers(ClientId client, const std::vector<Tier>& tiers);
  // As the broker authenticated it. Empty if it has no users, or the client is not in the lobby.
  std::string UserOf(ClientId client) const;
  // As Transaction::claims. Empty too for a client that has not connected to this publisher.
  std::string ClaimsOf(ClientId client) const;
  // As of the last second or so. Nothing while the client is not connected, or not yet measured.
  std::optional<ClientLink> LinkOf(ClientId client) const;

  // How to run the mutations of this name. They run inside Poll, in order of arrival, and one that
  // names no mutator is rejected. A mutator writes through its transaction, and cannot commit or
  // abandon.
  template <class Arguments>
  absl::Status AddMutator(std::string_view name, Mutator<Arguments> mutator) {
    return AddRawMutator(name, Traits<Arguments>::Descriptor(),
                         detail::Untyped<Arguments>(std::move(mutator)));
  }

  // How to run the calls of this name. A handler is a mutator that must either fail, or end with
  // Transaction::SetAnswer. If it defers, its client's later writes go on. It runs again, with the
  // same Transaction::id, for a call that is open after a takeover or an Abandon.
  template <class Request>
  absl::Status AddCallHandler(std::string_view name, Mutator<Request> handler) {
    return AddRawCallHandler(name, Traits<Request>::Descriptor(),
                             detail::Untyped<Request>(std::move(handler)));
  }
  // Calls that were rejected because their client had kMaxOpenCalls open.
  uint64_t calls_refused() const;

  // Keeps these fields of T for `history`, from the next commit on, so that a hit test can see them
  // as a client did. Give it the options that clients give to Mirror::Smooth.
  template <class T>
  absl::StatusOr<PastCollection<T>> Remember(const MotionOptions<T>& options,
                                             Duration history = kDefaultMotionHistory) {
    const auto rows = RememberRows(Traits<T>::Descriptor(), detail::RequestOf(options), history);
    if (!rows.ok()) return rows.status();
    return PastCollection<T>(**rows);
  }

  // ---- With PublishOptions::maps.

  absl::StatusOr<SharedMap> Map(std::string_view name, const MapOptions& options = {});
  // After each change that a client made.
  void OnAnyMapChange(OnMapChange callback);
  // Before each such change. An error rejects the whole write, and goes to its caller.
  void AddMapVeto(std::function<absl::Status(const MapChange&)> veto);

  // ---- With PublishOptions::admit. Verdicts are not edits: they go out at once.

  // Answer each with Admit or Refuse, now or later. Subscribers apply again when they, or this
  // publisher, reconnect, and when they renew their credential.
  void OnApplicant(std::function<void(const Applicant&)> callback);
  // NotFound if the applicant has gone.
  absl::Status Admit(uint64_t ticket);
  // Evicts one that was admitted. Its mirror pauses with PermissionDenied and this reason.
  absl::Status Refuse(uint64_t ticket, std::string_view reason);
  std::vector<Applicant> admitted() const;  // By ticket.

 private:
  friend class Bus;
  friend struct detail::Access;
  explicit Publisher(std::shared_ptr<client::PublisherCore> core);
  detail::RowWriter& Writer(detail::Bytes descriptor);
  absl::StatusOr<detail::PastRows*> RememberRows(detail::Bytes descriptor,
                                                 const detail::MotionRequest& request,
                                                 Duration history);
  absl::Status EmitRecord(detail::Bytes descriptor, const detail::Record& record,
                          const EmitOptions& options);
  void OnRawInput(detail::Bytes descriptor,
                  std::function<void(ClientId, const detail::RowView&)> callback);
  absl::Status AddRawMutator(std::string_view name, detail::Bytes descriptor,
                             detail::RawMutator mutator);
  absl::Status AddRawCallHandler(std::string_view name, detail::Bytes descriptor,
                                 detail::RawMutator handler);

  std::shared_ptr<client::PublisherCore> core_;
};

}  // namespace mirrorbus
