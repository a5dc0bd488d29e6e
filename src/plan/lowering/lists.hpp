#pragma once

#include <optional>
#include <vector>

namespace peerloom::plan {

/// Short lists of operations, in one block of memory. A large program has a list for each of millions of
/// chunks, and would spend its time allocating them.
class Lists {
 public:
  struct List {
    int first = end;
    int last = end;

    bool empty() const { return first == end; }
  };

  void append(List& list, int operation) {
    const int node = static_cast<int>(nodes_.size());
    nodes_.push_back({operation, end});
    (list.empty() ? list.first : nodes_[list.last].next) = node;
    list.last = node;
  }

  int back(const List& list) const { return nodes_[list.last].operation; }

  template <class Predicate>
  std::optional<int> find_if(const List& list, Predicate predicate) const {
    for (int node = list.first; node != end; node = nodes_[node].next) {
      if (predicate(nodes_[node].operation)) return nodes_[node].operation;
    }
    return std::nullopt;
  }

  template <class Visit>
  void for_each(const List& list, Visit visit) const {
    for (int node = list.first; node != end; node = nodes_[node].next) visit(nodes_[node].operation);
  }

 private:
  static constexpr int end = -1;

  struct Node {
    int operation;
    int next;
  };

  std::vector<Node> nodes_;
};

}  // namespace peerloom::plan
