// The times that govern connecting. They allow for a round trip of 3 s.
#pragma once

#include <chrono>

namespace mirrorbus::transport {

// An endpoint that neither answers nor refuses has this long before the next is tried beside it.
inline constexpr std::chrono::milliseconds kEndpointHeadStart{1000};
// The same for one address of a name (RFC 8305), and for an endpoint that hangs up.
inline constexpr std::chrono::milliseconds kAddressHeadStart{250};
// A name is looked up again this long after the last answer, while there is no connection.
inline constexpr std::chrono::milliseconds kLookupInterval{1000};
// TCP's own retries grow minutes apart, so a connection that has not opened by then starts again.
inline constexpr std::chrono::milliseconds kConnectLimit{10000};
// Either side closes a connection whose handshake has not ended by then. With CURVE it takes up to
// four round trips.
inline constexpr std::chrono::milliseconds kHandshakeLimit{30000};
// A failure that has not happened again for this long is no longer the cause.
inline constexpr std::chrono::milliseconds kFailureMemory{5000};
// A new connection's first answer may be late by as long as its handshake took, up to this.
inline constexpr std::chrono::milliseconds kMostFirstAnswerDelay{6000};

}  // namespace mirrorbus::transport
