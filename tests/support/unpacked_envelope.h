// A message's envelope, as an object that outlives the message.
#pragma once

#include <stdexcept>

#include "lib/wire/envelope.h"

namespace mirrorbus::test {

inline fb::EnvelopeT UnpackedEnvelope(const wire::Message& message) {
  const wire::Body aligned = wire::Body::Copy(message.envelope);
  wire::EnvelopeReader reader;
  const fb::Envelope* opened = reader.Open({.envelope = aligned.bytes, .piece = message.piece});
  if (opened == nullptr) throw std::runtime_error("a malformed envelope");
  fb::EnvelopeT envelope;
  opened->UnPackTo(&envelope);
  return envelope;
}

}  // namespace mirrorbus::test
