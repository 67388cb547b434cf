// Keeps libzmq's listeners alive when the process has no descriptor left.
#pragma once

namespace mirrorbus::transport {

// When accept4 fails with EMFILE, libzmq 4.3 aborts on an ipc listener, and spins on a TCP one. It
// has no option for that, and no way to be handed a connection, so this replaces its import of
// accept4, and nobody else's. Connections then wait in the backlog until a descriptor is free.
// It needs a shared libzmq on a 64-bit system. Safe from any thread, any number of times.
void GuardAccepts();

}  // namespace mirrorbus::transport
