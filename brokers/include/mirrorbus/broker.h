// The broker, for embedding in a process. `mirrorbus broker` is this class and a signal handler.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/write.h"

namespace mirrorbus {

// Past one of these, the client at fault gets ResourceExhausted with the limit's name, and the
// others carry on. None may be 0.
struct Limits {
  // One commit's changes as they travel, or one request. What the library merges may be larger.
  size_t message_bytes = size_t{256} << 20;
  // One string, vector or nested value. At most 64 MiB.
  size_t value_bytes = size_t{64} << 20;
  // Tables within tables in one value. At most 64.
  size_t nesting = 64;
  size_t topic_entities = size_t{16} << 20;
  // The memory of one topic's entities.
  size_t topic_bytes = size_t{4} << 30;
  // Stored ones, and those that only have subscribers, count too.
  size_t topics = 1'000'000;
  size_t connections = 10'000;
  // What one connection has open: subscriptions, publications, watches and served prefixes.
  size_t channels = 100'000;
  // At most kMaxViewCells.
  size_t view_cells = kMaxViewCells;
  // The inputs and mutations that one client has sent to a topic, and that are not yet confirmed.
  size_t pending_writes = 4096;
  // Of one connection, which may use a second's worth at once. Commits and acks are not requests.
  size_t requests_per_second = 200'000;
};

// Each right is a list of topic patterns, in which `*` matches any text. What no pattern grants is
// denied.
struct User {
  std::string name;
  std::vector<std::string> keys;  // CURVE public keys, in Z85.
  std::vector<std::string> publish;
  std::vector<std::string> subscribe;
  std::vector<std::string> write;  // Inputs, mutations and shared maps.
  std::vector<std::string> admin;  // Removing topics, and reading their private cells.
  // For a relay's key: holding these topics, private cells included, and speaking for any user.
  std::vector<std::string> relay;
};

// Users from an application's own login. A signed token's `sub` claim names its user, and its
// `mirrorbus` claim has the rights.
struct JwtOptions {
  // What key files hold: a secret for HS256, public keys in PEM for RS256 or ES256, or a JWK set.
  std::vector<std::string> keys;
  // What `iss` and `aud` must be, unless these are empty.
  std::string issuer;
  std::string audience;
};

// With no secret key and no JWT key, every client has every right. With a secret key, so has a
// client on an inproc endpoint that shows no token.
struct Access {
  // The broker's CURVE secret key, in Z85. If empty, nothing is encrypted.
  std::string secret_key;
  std::vector<User> users;
  // Listen on addresses other than loopback even without keys.
  bool insecure = false;
  // With keys here, a client needs a signed token, or else a key of one of the users.
  JwtOptions jwt;
};

struct BrokerOptions {
  // tcp://, ipc:// or inproc:// endpoints. Port `*` takes a free one.
  std::vector<std::string> listen = {"tcp://127.0.0.1:7400"};
  // The folder for durable topics and shared maps, made if need be. If it and `state_folder` are
  // empty, nothing is stored, and all topics end with the broker.
  std::string data;
  // Makes it a relay of the broker or direct publisher at these endpoints, which are separated by
  // commas and tried in turn. A relay has no `data` and no `cluster`.
  std::string upstream;
  // The upstream's public key, if it has one. The relay then connects with Access::secret_key.
  std::string upstream_key;
  // Makes it one of the brokers that share this PostgreSQL database, in place of `data`. With keys,
  // they all have the same Access::secret_key.
  std::string cluster;
  std::string cluster_password;  // If the URL has none.
  // Where the cluster's other brokers reach this one. By default, the first TCP endpoint.
  std::string advertise;
  // The topics of a broker that dies or is cut off have a new home within this time.
  Duration takeover = std::chrono::seconds(5);
  Limits limits;
  Access access;
  // A client that is silent for this long loses its session, and the topics that it publishes are
  // free to take. It resumes by itself when it next polls.
  Duration client_timeout = std::chrono::seconds(10);
  // How long a topic with no publisher and no subscriber is kept, unless it is stored.
  Duration keep_abandoned = std::chrono::hours(24);
  // How long such a topic stays in memory if it is stored.
  Duration unload_after = std::chrono::seconds(15);
  // Room for each topic's change stamps. A mirror that is further behind compares digests instead.
  size_t history_bytes = size_t{16} << 20;
  // Threads that read, write and encrypt, up to 64. With 0, one for every two cores, up to 8. They
  // serve the whole process, so this counts only if the broker starts before any Bus opens.
  size_t io_threads = 0;
  // Report publishers, refusals and expired sessions on standard error.
  bool log = false;
  // As in PublishOptions, for each topic whose shared maps the broker decides on.
  Duration remember = kDefaultRemember;
  size_t max_remembered = kDefaultMaxRemembered;
  // Unless it has `data`, `upstream` or `cluster`, it stores in a folder within this one, which is
  // named after its endpoint and made at the first write. `mirrorbus broker` sets it.
  std::string state_folder;
  // Join a cluster whose URL has several hosts even if PostgreSQL has no synchronous standby. A
  // promotion can then lose confirmed writes.
  bool cluster_allow_async = false;
};

// Runs on threads of its own until it is dropped, which stores the commits that it holds. Its
// methods are safe from any thread.
class Broker {
 public:
  static absl::StatusOr<Broker> Start(const BrokerOptions& options = {});

  Broker(Broker&& other) noexcept;
  Broker& operator=(Broker&& other) noexcept;
  ~Broker();

  // As bound, in the order of BrokerOptions::listen.
  const std::vector<std::string>& endpoints() const;
  // The folder in which it stores, if any.
  const std::string& data() const;

  // Replaces the users and `jwt`, and cuts off whatever they no longer allow before it returns. It
  // cannot turn tokens on or off, and the other members must be as they were. An error changes
  // nothing.
  absl::Status Reload(const Access& access);
  // Not OK while storage takes no writes, or a stored topic is known to be damaged, or
  // a relay cannot reach its upstream.
  absl::Status status() const;

 private:
  class Server;
  explicit Broker(std::unique_ptr<Server> server);

  std::unique_ptr<Server> server_;
};

}  // namespace mirrorbus
