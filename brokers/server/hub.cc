#include "brokers/server/hub.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "brokers/placement/cluster/cluster_placement.h"
#include "brokers/placement/relay/relay_placement.h"
#include "schemas/invariant.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

// A takeover by a map host is this many exchanges. What is left waits for the next timer.
constexpr int kHostRounds = 8;
// A loop of relays shows only when a request goes round it, so health remembers it this long.
constexpr Duration kLoopRemembered = std::chrono::minutes(1);

}  // namespace

Hub::Hub(BrokerOptions options, wire::MessageSink& network, Logger logger, uint64_t seed, Time now,
         Setup setup)
    : context_{.options = std::move(options),
               .id = static_cast<uint32_t>(seed ^ seed >> 32),
               .logger = std::move(logger),
               .wall_micros = setup.wall_micros ? std::move(setup.wall_micros) : [this] {
                 return int64_t{context_.now.time_since_epoch() / std::chrono::microseconds(1)};
               },
               .policy = std::move(setup.policy),
               .random = std::mt19937_64(seed),
               .offloaders = sync::OffloaderSet(setup.executor, setup.heavy_work),
               .now = now},
      storage_(setup.stored && setup.stored->unpurged, setup.lengthy_batches),
      lease_(/*needed=*/setup.cluster.has_value()),
      uplinks_(std::move(setup.dial), context_.logger),
      placement_(MakePlacement(std::move(setup.cluster), now)),
      prefixes_(setup.stored ? setup.stored->prefixes : std::vector<storage::Prefix>()),
      hosting_(context_, /*durable=*/setup.stored.has_value()),
      topics_({context_, session_port_, *placement_, uplinks_, prefixes_, hosting_, storage_}, setup.stored,
              setup.compact_bytes, now),
      sessions_(context_, session_port_, network, hosting_, channels_),
      reporter_{context_, sessions_, uplinks_, topics_, scans_, std::move(setup.keys_refused)} {
  context_.clock.SetStopped(lease_.lapsed());
}

std::unique_ptr<Placement> Hub::MakePlacement(std::optional<Locator> cluster, Time now) {
  if (cluster) return std::make_unique<ClusterPlacement>(*std::move(cluster), uplinks_, lease_);
  if (context_.options.upstream.empty()) return std::make_unique<StandalonePlacement>();
  return std::make_unique<RelayPlacement>(context_.options.upstream, uplinks_, now);
}

// Once the lease has lapsed another broker may have the topics, so nothing more may reach a client.
// The topics stay, but their hosts close, or the clients' grace would run while they are shut out.
void Hub::StartTurn(Time now) {
  context_.now = now;
  sessions_.StartTurn();
  context_.clock.Observe(now, topics_.next_timer());
  if (!lease_.Lapses(now)) return;
  context_.clock.SetStopped(true);
  context_.Log("this broker's lease has run out, so it serves nobody until that is renewed");
  for (auto& [name, topic] : topics_.loaded()) hosting_.Close(topic);
  session_port_.ApplyEffects();
  sessions_.DropAllConnections(now);
}

// Reviewing a topic can wake sessions, and flushing or dropping a session can mark topics dirty.
void Hub::ProcessPending(Time now) {
  do {
    session_port_.ApplyEffects();
  } while (topics_.ReviewNext(now) || sessions_.FlushNext(now));
}

void Hub::Receive(const wire::Message& message, Time now) {
  StartTurn(now);
  if (IsHostRoute(message.route)) return;
  router_.Receive(message, now);
  ProcessPending(now);
}

Time Hub::Deadline() const {
  MB_INVARIANT(session_port_.effects.pending.empty());
  if (context_.offloaders.due() || !scans_.empty()) return Time();
  return std::min({topics_.Deadline(), sessions_.Deadline(storage_.Due(/*has_jobs=*/true)),
                   storage_.Due(topics_.has_jobs()), lease_.Deadline(), placement_->Deadline(),
                   uplinks_.Deadline(), hosting_.Deadline()});
}

void Hub::OnTimer(Time now) {
  StartTurn(now);
  sessions_.ContinueClosing();
  if (context_.offloaders.active()) {
    context_.offloaders.RunTurns([this, now] {
      RunUplinks(now);
      ProcessPending(now);
    });
  }
  scans_.Continue();
  topics_.OnTimer(now);
  RunUplinks(now);
  sessions_.RingAlarms(now);
  sessions_.WakeGathering(now, storage_.Due(/*has_jobs=*/true));
  ProcessPending(now);
  RunMapHosts(now);
  for (sessions_.StartTurn(); sessions_.WakeDeferred();) ProcessPending(now);
}

void Hub::RunUplinks(Time now) {
  fan_outs_.DestroyStopped();
  uplinks_.Run(now, placement_->brokers(), [this, now] { ProcessPending(now); });
  const Placement::Action action = placement_->OnTimer(now);
  if (action == Placement::Action::kReviewFanOuts) {
    fan_outs_.ForEach([](FanOutRequest& request) { request.Review(); });
  } else if (action == Placement::Action::kTurnClientsAway) {
    for (const auto& [route, session] : sessions_.live())
      sessions_.TurnAway(route, session.id.nonce);
  }
}

void Hub::RunMapHosts(Time now) {
  for (int round = 0; round < kHostRounds && now >= hosting_.Deadline(); ++round) {
    for (auto& packet : hosting_.Poll(now)) {
      router_.Receive(
          {.route = packet.route, .envelope = packet.envelope, .piece = std::move(packet.piece)},
          now);
      ProcessPending(now);
    }
  }
}

std::optional<storage::Batch> Hub::TakeBatch(Time now) {
  if (!topics_.has_storage() || now < storage_.Due(topics_.has_jobs(), prefixes_.changed()))
    return std::nullopt;
  context_.now = now;
  storage::Batch batch = storage_.Assemble(topics_.TakeJobs(), now);
  prefixes_.AddTo(batch);
  if (!storage_.Start(batch)) return std::nullopt;
  return batch;
}

void Hub::Finish(storage::Batch batch, Time now) {
  context_.now = now;
  std::optional<absl::Status> writes = prefixes_.OnFinished(batch);
  topics_.FinishJobs(batch.jobs, writes, now);
  session_port_.ApplyEffects();
  for (const std::string& line : storage_.OnFinished(batch, std::move(writes), now))
    context_.Log(line);
}

void Hub::SetPolicy(Policy policy, Time now) {
  StartTurn(now);
  context_.policy = std::move(policy);
  admission_.RecheckLogins();
  ProcessPending(now);
  channels_.RecheckRights();
  ProcessPending(now);
}

void Hub::Apply(cluster::ClusterUpdate update, Time now) {
  context_.now = now;
  if (update.members) {
    placement_->SetMembers(*update.members, now);
    fan_outs_.ForEach([now](FanOutRequest& request) { request.AskBrokers(now); });
  }
  if (update.prefixes) {
    prefixes_.Replace(*std::move(update.prefixes));
    topics_.RefreshServiceTerms("");
  }
  for (auto& [topic, record] : update.stored) topics_.SetClusterRecord(topic, std::move(record));
  for (auto& [topic, home] : update.homes) topics_.SetHome(topic, std::move(home), now);
  session_port_.ApplyEffects();
  if (!update.lease_until) return;
  if (lease_.lapsed()) placement_->OnLeaseRegained(now);
  lease_.Renew(*update.lease_until, now);
  context_.clock.Observe(now, topics_.next_timer());
  context_.clock.SetStopped(lease_.lapsed());
}

absl::Status Hub::health() const {
  if (context_.now < channels_.loop_seen() + kLoopRemembered) return RelayLoop();
  MB_RETURN_IF_ERROR(placement_->health());
  MB_RETURN_IF_ERROR(storage_.failure());
  return topics_.damage();
}

Hub::Stats Hub::stats() const {
  Stats stats{.loaded_topics = topics_.loaded().size(),
              .closing_sessions = sessions_.closing(),
              .deferred_flushes = sessions_.deferred_flushes(),
              .heavy = context_.offloaders.counters()};
  for (const auto& [name, topic] : topics_.loaded()) {
    stats.history_bytes += topic.subscribers().source().history().bytes();
    stats.served_subscribers += topic.subscribers().size();
    stats.divergences += topic.counters().divergences;
  }
  for (const auto& [route, session] : sessions_.live()) {
    stats.most_unread_bytes =
        std::max<size_t>(stats.most_unread_bytes, session.link.window().flight());
  }
  return stats;
}

}  // namespace mirrorbus::broker
