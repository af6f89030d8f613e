// Prints the verdicts of resolve() for each line of its input, for test_resolve.py.
//
// A line is a head and then a key's events, each written as <value>@<position>[:<arrival>]. The value is "D"
// for a flagged delete, "B" for a bare one, "A" for an absence, "!" for a bad row, "%" for a bad one that is
// partial, "?" for one that did not convert, and otherwise a letter. "-" stands for no head, or for no
// position.
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "resolve/resolve.hpp"

using namespace loadguard;

struct Event {
    size_t index;
    char value;
    int position;
    Version version;
};

Event parse(const std::string& word, size_t index, int64_t usual_arrival) {
    const char value = word[0];
    const EventKind kind = value == 'D'   ? EventKind::Delete
                           : value == 'B' ? EventKind::BareDelete
                           : value == 'A' ? EventKind::Absence
                                          : EventKind::Upsert;
    const bool has_position = word[2] != '-';
    const size_t colon = word.find(':');
    return {
        index,
        value,
        has_position ? std::stoi(word.substr(2)) : 0,
        {kind, has_position, colon == std::string::npos ? usual_arrival : std::stoi(word.substr(colon + 1))}};
}

struct Key {
    template <typename F>
    void for_each(const F& visit) const {
        for (const Event& event : events) visit(event);
    }
    static Event keep(int, const Event& event) { return event; }
    static bool is(const Event& event, const Event& other) { return event.index == other.index; }
    static Age against(const Event& event, const Event& other) {
        return age_of(event.version, other.version, event.position - other.position);
    }
    Age against_head(const Event& event) const { return head ? against(event, *head) : Age::Newer; }
    static bool can_older_win() { return true; }
    static bool supersedes(const Event& reject, const Event&) { return reject.value != '%'; }
    static bool is_flawed(const Event& event) { return event.value == '?'; }
    static bool is_unplaced(const Event& event) { return is_flawed(event) && !event.version.has_position; }
    static bool is_bad(const Event& event) { return event.value == '!' || event.value == '%'; }
    static bool same_content(const Event& event, const Event& other) { return event.value == other.value; }
    static void decide(const Event&, Verdict verdict) {
        constexpr const char* kNames[] = {"apply",  "tied",       "unchanged", "stale",
                                          "reject", "superseded", "conflict",  "unordered"};
        std::cout << kNames[static_cast<int>(verdict)] << ' ';
    }

    std::optional<Event> head;
    std::vector<Event> events;
};

int main() {
    for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
        std::istringstream words(line);
        std::string word;
        words >> word;
        Key key;
        if (word != "-") key.head = parse(word, 0, 0);
        while (words >> word) key.events.push_back(parse(word, key.events.size(), kArrivesNow));
        resolve<Event>(key);
    }
}
