// A mirror's dealings with an authority: the lobby that it sees, and the inputs that it sends.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>

#include "lib/client/bus_core.h"
#include "lib/client/input_codec.h"
#include "lib/client/input_log.h"
#include "lib/client/reader.h"

namespace mirrorbus::client {

class Membership : public std::enable_shared_from_this<Membership> {
 public:
  // `subscription` and `closed` are the mirror's, which owns this.
  Membership(BusCore& bus, Subscription& subscription, const bool& closed);

  // A state's built-in collections must be ones that we can read.
  static absl::Status Accept(const state::Store& store);
  void Rebind(const state::Store& store);
  // Before any callback of a frame: settles the inputs that a verified state includes.
  void OnVerified();
  // After its change callbacks.
  void Announce(Reader::Changes changes);

  std::vector<LobbyEntry> lobby();
  absl::StatusOr<uint64_t> Send(state::Bytes descriptor, const detail::Record& record);
  // Sends the inputs that are due.
  void Transmit();
  uint64_t inputs_included() const { return log_.settled(); }

  std::deque<std::function<void(const LobbyEntry&, bool)>> on_lobby;
  std::deque<std::function<void(uint64_t, uint64_t)>> on_inputs_unknown;

 private:
  BusCore& bus_;
  Subscription& subscription_;
  const bool& closed_;
  Reader lobby_;
  Reader records_;
  std::list<InputCodec> codecs_;
  InputLog log_;
  std::optional<std::pair<uint64_t, uint64_t>> unknown_;
  bool resend_scheduled_ = false;
};

}  // namespace mirrorbus::client
