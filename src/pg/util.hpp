// Small helpers for callbacks, strings and vectors. Nothing here calls the server.
#pragma once

#include "pg/server.hpp"

namespace loadguard {

// A borrowed callback. Unlike std::function it has no destructor, so a server error may jump over it.
template <typename Signature>
class Callback;

template <typename Result, typename... Args>
class Callback<Result(Args...)> {
public:
    template <typename F, typename = std::enable_if_t<!std::is_same_v<std::decay_t<F>, Callback> &&
                                                      std::is_invocable_v<const F&, Args...>>>
    Callback(const F& callable)
        : callable_(&callable), invoke_([](const void* f, Args... args) -> Result {
              return static_cast<Result>((*static_cast<const F*>(f))(std::forward<Args>(args)...));
          }) {}

    Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

private:
    const void* callable_;
    Result (*invoke_)(const void*, Args...);
};

using Action = Callback<void()>;
using Strings = std::vector<std::string>;

std::string fill_placeholders(std::string_view pattern, std::initializer_list<std::string> pieces);

template <typename T>
std::string to_piece(const T& value) {
    if constexpr (std::is_integral_v<T>) {
        return std::to_string(value);
    } else {
        return std::string(value);
    }
}

// Replaces each {} in the pattern with the next argument.
template <typename... Args>
std::string format(std::string_view pattern, const Args&... args) {
    return fill_placeholders(pattern, {to_piece(args)...});
}

std::string join(const Strings& parts, std::string_view separator = ", ");

// "1 row", "2 rows".
std::string counted(int64 count, std::string_view noun);

template <typename Range, typename F>
Strings strings_of(const Range& range, const F& to_string) {
    Strings result;
    result.reserve(range.size());
    for (const auto& item : range) result.push_back(to_string(item));
    return result;
}

template <typename Range, typename T>
bool contains(const Range& range, const T& value) {
    return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

template <typename Range, typename F>
bool any_of(const Range& range, const F& predicate) {
    return std::any_of(std::begin(range), std::end(range), predicate);
}

template <typename Range, typename F>
bool all_of(const Range& range, const F& predicate) {
    return std::all_of(std::begin(range), std::end(range), predicate);
}

template <typename Range>
int count_of(const Range& range) {
    return static_cast<int>(std::size(range));
}

template <typename T>
void append(std::vector<T>& to, const std::vector<T>& more) {
    to.insert(to.end(), more.begin(), more.end());
}

template <typename T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
    append(first, second);
    return first;
}

// Gives a variable a value until the end of the scope, however the scope is left.
template <typename T>
class Override {
public:
    Override(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, value)) {}
    ~Override() { variable_ = saved_; }
    Override(const Override&) = delete;
    Override& operator=(const Override&) = delete;

private:
    T& variable_;
    T saved_;
};

}  // namespace loadguard
