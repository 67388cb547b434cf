// The list's rules. Clients run them to predict, and the authority to decide.
#pragma once

#include "list_mirrorbus.h"
#include "mirrorbus/mutator.h"

namespace list {

// Adds to the counter. Sending the step, and not the sum, lets concurrent clicks all count.
absl::Status Click(mirrorbus::Transaction& tx, const mb::AmountView& step);
// Keeps the highest score, whichever arrives last.
absl::Status Score(mirrorbus::Transaction& tx, const mb::AmountView& score);
absl::Status InsertItem(mirrorbus::Transaction& tx, const mb::InsertView& insert);
// Its comments go with it.
absl::Status DeleteItem(mirrorbus::Transaction& tx, const mb::DeleteView& which);
absl::Status AddComment(mirrorbus::Transaction& tx, const mb::RemarkView& remark);

}  // namespace list
