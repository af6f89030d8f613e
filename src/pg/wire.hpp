// Plain values as bytes, to pass between servers.
//
// One function describes a struct for both directions: void carry(pg::Wire& wire, T& value) { wire(...); }
#pragma once

#include "pg/error.hpp"

namespace loadguard::pg {

class Wire {
public:
    // To write.
    Wire() = default;
    // To read bytes, which must outlive it. They are not trusted.
    explicit Wire(std::string_view bytes) : unread_(bytes), is_reading_(true) {}

    template <typename... Values>
    void operator()(Values&... values) {
        (take(values), ...);
    }
    std::string written() && { return std::move(written_); }

private:
    void take(int64& number);
    void take(std::string& text);

    template <typename T>
    void take(std::optional<T>& maybe) {
        bool is_present = maybe.has_value();
        take(is_present);
        if (!is_present) return maybe.reset();
        take(maybe ? *maybe : maybe.emplace());
    }

    template <typename T>
    void take(std::vector<T>& items) {
        size_t count = items.size();
        take(count);
        if (is_reading_) items.clear();
        for (size_t i = 0; i < count; i++) take(is_reading_ ? items.emplace_back() : items[i]);
    }

    template <typename T>
    void take(T& value) {
        if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            auto number = static_cast<int64>(value);  // NOLINT(bugprone-signed-char-misuse): it is cast back
            take(number);
            value = static_cast<T>(number);
        } else {
            carry(*this, value);
        }
    }

    std::string_view read(uint64 length);

    std::string written_;
    std::string_view unread_;
    bool is_reading_ = false;
};

template <typename T>
std::string encode(T value) {
    Wire wire;
    wire(value);
    return std::move(wire).written();
}

template <typename T>
T decode(std::string_view bytes) {
    T value{};
    Wire{bytes}(value);
    return value;
}

}  // namespace loadguard::pg
