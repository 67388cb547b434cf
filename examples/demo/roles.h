// The demo's processes. Each runs until it is killed, and throws if mirrorbus reports a failure.
#pragma once

#include "examples/demo/board.h"

namespace demo {

// Takes a free port the first time, and the same port after that.
void RunBroker(Board& board);
void RunPublisher(Board& board);
void RunSubscriber(const Board& board, SubscriberFigures& figures);

}  // namespace demo
