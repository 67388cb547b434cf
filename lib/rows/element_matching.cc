#include "lib/rows/element_matching.h"

#include <algorithm>
#include <unordered_map>

namespace mirrorbus::client {
namespace {

class ElementMatcher {
 public:
  ElementMatcher(const std::vector<ListElement>& old, const std::vector<ListElement>& written)
      : old_(old), written_(written), origins_(written.size()), continued_(old.size()) {}

  std::optional<ElementOrigins> Match() && {
    MatchCopies();
    MatchInPlace(&ListElement::identity);
    if (!MatchByIdentity() || !MatchEdits()) return std::nullopt;
    return std::move(origins_);
  }

 private:
  struct ElementGroup {
    std::vector<size_t> old;
    std::vector<size_t> written;
  };

  void Join(size_t old, size_t written) {
    continued_[old] = true;
    origins_[written] = old;
  }
  void JoinInOrder(const ElementGroup& group) {
    for (size_t i = 0; i < std::min(group.old.size(), group.written.size()); ++i)
      Join(group.old[i], group.written[i]);
  }

  bool AnyHasUnknownParts(const std::vector<size_t>& old) const {
    return std::ranges::any_of(old, [this](size_t i) { return old_[i].has_unknown_parts; });
  }

  // Groups the elements that are not matched yet.
  template <class Name>
  std::unordered_map<std::string_view, ElementGroup> GroupBy(Name name) const {
    std::unordered_map<std::string_view, ElementGroup> groups;
    for (size_t i = 0; i < old_.size(); ++i) {
      if (!continued_[i]) groups[old_[i].*name].old.push_back(i);
    }
    for (size_t i = 0; i < written_.size(); ++i) {
      if (!origins_[i]) groups[written_[i].*name].written.push_back(i);
    }
    return groups;
  }

  template <class Name>
  void MatchInPlace(Name name) {
    for (size_t i = 0; old_.size() == written_.size() && i < old_.size(); ++i) {
      if (!continued_[i] && !origins_[i] && old_[i].*name == written_[i].*name) Join(i, i);
    }
  }

  // A mutator that knows more than its caller copies elements whole.
  void MatchCopies() {
    if (std::ranges::none_of(written_, &ListElement::has_unknown_parts)) return;
    MatchInPlace(&ListElement::stored);
    for (const auto& [stored, group] : GroupBy(&ListElement::stored)) {
      if (!group.old.empty() && old_[group.old[0]].has_unknown_parts) JoinInOrder(group);
    }
  }

  // False if only some remain of several that the writer cannot tell apart, but that differ.
  bool MatchByIdentity() {
    for (const auto& entry : GroupBy(&ListElement::identity)) {
      const ElementGroup& group = entry.second;
      const auto differs = [&](size_t i) { return old_[i].stored != old_[group.old[0]].stored; };
      if (!group.written.empty() && group.written.size() < group.old.size() &&
          std::ranges::any_of(group.old, differs) && AnyHasUnknownParts(group.old)) {
        return false;
      }
      JoinInOrder(group);
    }
    return true;
  }

  // With no key, an element that was changed looks like one removed and another added. It counts as
  // changed if every element has kept its place.
  bool MatchEdits() {
    ElementGroup rest;
    bool in_place = old_.size() == written_.size();
    for (size_t i = 0; i < old_.size(); ++i) {
      if (!continued_[i] && !old_[i].keyed) rest.old.push_back(i);
    }
    for (size_t i = 0; i < written_.size(); ++i) {
      if (!origins_[i] && !written_[i].keyed) rest.written.push_back(i);
      in_place &= origins_[i].value_or(i) == i;
    }
    if (rest.written.empty() || !AnyHasUnknownParts(rest.old)) return true;
    if (!in_place) return false;
    for (const size_t i : rest.old) Join(i, i);
    return true;
  }

  const std::vector<ListElement>& old_;
  const std::vector<ListElement>& written_;
  ElementOrigins origins_;
  std::vector<bool> continued_;  // For each old element.
};

}  // namespace

std::optional<ElementOrigins> MatchElements(const std::vector<ListElement>& old,
                                            const std::vector<ListElement>& written) {
  return ElementMatcher(old, written).Match();
}

}  // namespace mirrorbus::client
