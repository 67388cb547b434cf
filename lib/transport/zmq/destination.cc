#include "lib/transport/zmq/destination.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/transport/zmq/dial_timing.h"

namespace mirrorbus::transport {
namespace {

bool IsUnreachable(const std::shared_ptr<Attempt>& attempt) {
  return attempt && attempt->state() == Attempt::Stage::kUnreachable;
}

bool HasFailed(const std::shared_ptr<Attempt>& attempt) {
  return IsUnreachable(attempt) ||
         (attempt && attempt->state() == Attempt::Stage::kClosedInHandshake);
}

}  // namespace

Destination::Destination(std::string endpoint, const SocketSetup& setup)
    : endpoint_(std::move(endpoint)), setup_(setup) {
  const std::optional<TcpParts> tcp = SplitTcp(endpoint_);
  if (!tcp) {
    addresses_.push_back({.address = endpoint_});
  } else if (const std::optional<std::string> host = NumericHost(tcp->host)) {
    addresses_.push_back({.address = tcp->WithHost(*host)});
  } else {
    named_ = tcp;
  }
}

wire::Time Destination::Advance(wire::Time now) {
  if (!begun_) begun_ = next_address_ = now;
  if (named_ && !lookup_ && now >= next_lookup_) {
    lookup_ = std::make_unique<NameLookup>(named_->host, setup_.poller);
    ReadLookup(now);
  }
  const wire::Time next = named_ && !lookup_ ? next_lookup_ : wire::kNever;
  bool all_failed = socket_error_.ok();
  for (Address& address : addresses_) {
    if (!address.attempt) {
      if (!all_failed && now < next_address_) return std::min(next, next_address_);
      next_address_ = now + kAddressHeadStart;
      address.attempt = StartAttempt(address, now);
      if (!address.attempt) return std::min(next, next_address_);
    }
    all_failed = all_failed && HasFailed(address.attempt);
  }
  return next;
}

std::shared_ptr<Attempt> Destination::StartAttempt(const Address& address, wire::Time now) {
  absl::StatusOr<std::shared_ptr<Attempt>> attempt =
      Attempt::Start(setup_, endpoint_, address.address, now);
  socket_error_ = attempt.status();
  return attempt.ok() ? *std::move(attempt) : nullptr;
}

void Destination::ReadLookup(wire::Time now) {
  const std::optional<NameLookup::Result> result = lookup_ ? lookup_->result() : std::nullopt;
  if (!result) return;
  lookup_.reset();
  next_lookup_ = now + kLookupInterval;
  lookup_error_ = std::string(result->status().message());
  if (result->ok()) SetHosts(**result, now);
}

void Destination::SetHosts(const std::vector<std::string>& hosts, wire::Time now) {
  // An address that the name has lost keeps a connection that is up, or is soon to be.
  std::erase_if(addresses_, [&](const Address& old) {
    if (std::ranges::count(hosts, old.host) != 0) return false;
    if (!old.attempt) return !old.spare;
    if (old.attempt->state() == Attempt::Stage::kUp) return false;
    return HasFailed(old.attempt) || now - old.attempt->since() >= kHandshakeLimit;
  });
  for (const std::string& host : hosts) {
    if (addresses_.size() < 2 * NameLookup::kMostAddresses &&
        std::ranges::count(addresses_, host, &Address::host) == 0)
      addresses_.push_back({.host = host, .address = named_->WithHost(host)});
  }
}

void Destination::RenewSpares(wire::Time now) {
  for (Address& address : addresses_) {
    if (!address.attempt || HasFailed(address.attempt)) {
      address.spare.reset();
    } else if (now - (address.spare ? address.spare : address.attempt)->since() >=
               kEndpointHeadStart) {
      address.spare = StartAttempt(address, now);
    }
  }
}

void Destination::Stop(const Attempt* kept) {
  begun_.reset();
  for (Address& address : addresses_) {
    if (address.spare && address.spare.get() == kept) address.attempt = address.spare;
    if (address.attempt.get() != kept) address.attempt.reset();
    address.spare.reset();
  }
}

std::vector<std::shared_ptr<Attempt>> Destination::attempts() const {
  std::vector<std::shared_ptr<Attempt>> all;
  for (const Address& address : addresses_) {
    if (address.attempt) all.push_back(address.attempt);
    if (address.spare) all.push_back(address.spare);
  }
  return all;
}

bool Destination::failed() const {
  if (addresses_.empty()) return !lookup_error_.empty();
  return std::ranges::all_of(addresses_, IsUnreachable, &Address::attempt);
}

wire::Time Destination::TryNextAt() const {
  if (failed()) return *begun_;
  const bool hung_up =
      !addresses_.empty() && std::ranges::all_of(addresses_, HasFailed, &Address::attempt);
  return *begun_ + (hung_up ? kAddressHeadStart : kEndpointHeadStart);
}

std::string Destination::cause() const {
  if (addresses_.empty())
    return lookup_error_.empty() ? "the name look-up is still running" : lookup_error_;
  std::vector<std::string> causes;
  for (const Address& address : addresses_) {
    if (!address.attempt) continue;
    const std::string cause = (HasFailed(address.spare) ? address.spare : address.attempt)->cause();
    causes.push_back(named_ ? absl::StrCat(cause, " at ", address.host) : cause);
  }
  if (!socket_error_.ok()) causes.emplace_back(socket_error_.message());
  return absl::StrJoin(causes, ", ");
}

}  // namespace mirrorbus::transport
