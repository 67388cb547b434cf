// What listings and reports say about a topic.
#pragma once

#include <memory>

#include "brokers/topic/topic.h"
#include "report_generated.h"

namespace mirrorbus::broker {

std::unique_ptr<fb::TopicEntryT> EntryOfTopic(const Topic& topic);
// Fills in all but the report's name. If that says `admin`, it names users and lists subscribers.
void DescribeTopic(const Topic& topic, fb::TopicReportT& report);

}  // namespace mirrorbus::broker
