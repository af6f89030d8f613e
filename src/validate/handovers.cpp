// Tarjan's strongly connected components, without recursion: a chain may be as long as the table.
#include "validate/handovers.hpp"

namespace loadguard {

void Handovers::add(int64 taker, int64 giver, int constraint) {
    edges_.push({giver, first_edge_.get(taker), constraint});
    first_edge_.set(taker, edges_.size());
}

UpdateOrder::UpdateOrder(const Handovers& handovers, const ChangeSet& changes)
    : handovers_(handovers), changes_(changes) {
    for (int64 number = 0; number < changes.size(); number++) {
        if (changes.is_live(number) && handovers.first_edge_.get(number) != 0 &&
            nodes_.get(number).found == 0)
            search_from(number);
    }
}

void UpdateOrder::search_from(int64 root) {
    enter(root);
    while (!path_.empty()) {
        pg::check_for_interrupts();
        const Frame frame = path_.pop();
        if (frame.edge == 0) {
            leave(frame.number);
            continue;
        }
        const Handovers::Edge edge = handovers_.edges_.get(frame.edge - 1);
        path_.push({frame.number, edge.next});
        if (!changes_.is_live(edge.giver)) continue;
        const Node giver = nodes_.get(edge.giver);
        if (giver.found == 0) {
            enter(edge.giver);
        } else if (giver.rank == 0) {
            lower(frame.number, giver.found);
        }
    }
}

void UpdateOrder::enter(int64 number) {
    found_++;
    nodes_.set(number, {found_, found_, 0});
    unranked_.push(number);
    path_.push({number, handovers_.first_edge_.get(number)});
}

void UpdateOrder::lower(int64 number, int64 to) {
    Node node = nodes_.get(number);
    node.lowest = std::min(node.lowest, to);
    nodes_.set(number, node);
}

void UpdateOrder::leave(int64 number) {
    const Node node = nodes_.get(number);
    if (node.lowest < node.found) {
        has_cycle_ = true;
        return lower(path_.get(path_.size() - 1).number, node.lowest);
    }
    ranks_++;
    for (int64 member = kNoChange; member != number;) {
        member = unranked_.pop();
        nodes_.set(member, {nodes_.get(member).found, node.lowest, ranks_});
    }
}

std::optional<int> UpdateOrder::cycle_constraint(int64 number) const {
    if (!has_cycle_) return std::nullopt;
    for (int64 link = handovers_.first_edge_.get(number); link != 0;) {
        const Handovers::Edge edge = handovers_.edges_.get(link - 1);
        if (rank(number) != 0 && rank(edge.giver) == rank(number)) return edge.constraint;
        link = edge.next;
    }
    return std::nullopt;
}

}  // namespace loadguard
